package cli

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const (
	defaultListed = 20
	// previewBytes is how much of a body fits in a table.
	previewBytes = 48
)

func (k kind) messages() *cobra.Command {
	q := api.MessageQuery{Paging: api.Paging{Limit: defaultListed}}
	cmd := k.describe("messages NAME", "List a KIND's messages without consuming them", "",
		"SAMPLE", `SAMPLE --state in_process --selector "region = 'EU'"`)
	k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, _ []string) error {
		if q.DestinationRef, q.Selector, q.State = s.DestinationRef, o.selector, strings.ReplaceAll(q.State, "-", "_"); !o.asJSON {
			q.BodyBytes = previewBytes
		}
		page, err := listAll(ctx, o, api.ListMessages, q.Paging, func(p api.Paging) api.MessageQuery {
			q.Paging = p
			return q
		})
		if err != nil {
			return err
		}
		return show(o, page, nil, func(t output.Table) {
			t.Row("REF", "SENT", "PRIORITY", "DELIVERIES", "SIZE", "BODY")
			for _, m := range page.Items {
				t.Row(m.Ref, localTime(m.Timestamp), number(m.Priority), number(m.DeliveryCount), output.ByteSize(uint64(m.BodySize)), preview(m))
			}
			if page.Next != "" {
				t.Gap()
				t.Row("There may be more: go on with --cursor " + page.Next)
			}
		})
	}, withSelectorFlag)
	cmd.Flags().StringVar(&q.State, "state", api.Ready, "list those that are ready, scheduled, in_process, outgoing or incoming")
	completeFlag(cmd, "state", api.Ready, api.Scheduled, api.InProcess, api.Outgoing, api.Incoming)
	cmd.Flags().Func("limit", fmt.Sprintf("list at most `N` (default %d)", defaultListed), input.Into(&q.Limit, input.Count))
	cmd.Flags().StringVar(&q.Cursor, "cursor", "", "go on from the `CURSOR` that a listing ended with")
	return cmd
}

func preview(m api.Message) string {
	text := m.Body
	if len(m.BodyBase64) > 0 {
		text = "0x" + hex.EncodeToString(m.BodyBase64[:min(len(m.BodyBase64), previewBytes/2)])
	}
	if m.Truncated || len(m.BodyBase64) > previewBytes/2 {
		text += "..."
	}
	return text
}

func (k kind) message() *cobra.Command {
	bodyOnly := false
	cmd := k.describe("message NAME REF", "Show one message", `REF is from "quorate KIND messages".`, "SAMPLE 1-0-5000000000000001", "SAMPLE 1-0-5000000000000001 --body > body.bin")
	k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, args []string) error {
		m, err := call(ctx, o, api.GetMessage, api.MessageRef{DestinationRef: s.DestinationRef, Message: args[0], BodyBytes: message.MaxBodySize})
		if err != nil {
			return err
		}
		if bodyOnly {
			_, err := o.cmd.OutOrStdout().Write(append(m.BodyBase64, m.Body...))
			return err
		}
		return show(o, m, nil, func(t output.Table) {
			t.Pairs("ID", m.ID, "Destination", m.Destination, "Sent", localTime(m.Timestamp), "Due", localTime(m.Due), "Expires", localTime(m.Expiration),
				"Priority", number(m.Priority), "Persistent", yesOrNo(m.Persistent), "Deliveries", number(m.DeliveryCount), "Consumer", m.Consumer,
				"Correlation ID", m.CorrelationID, "Type", m.Type, "Reply to", m.ReplyTo, "Body", m.BodyType+", "+output.ByteSize(uint64(m.BodySize)))
			if len(m.Properties) > 0 {
				t.Gap()
				t.Row("PROPERTY", "TYPE", "VALUE")
			}
			for _, p := range m.Properties {
				t.Row(p.Name, p.Type, p.Value)
			}
			t.Gap()
			for line := range strings.Lines(m.Body + hex.Dump(m.BodyBase64)) {
				fmt.Fprintln(t, output.Printable(strings.TrimRight(line, "\r\n")))
			}
		})
	})
	cmd.Flags().BoolVar(&bodyOnly, "body", false, "write only the body, as it is")
	return cmd
}

// deadQueue returns the queue that a command about dead messages was given, or the default one.
func deadQueue(args []string) subject {
	return kind(api.KindQueue).subject(lo.FirstOr(args, state.DeadMessageQueue))
}

func newDeadCommand() *cobra.Command {
	return newCommand(&cobra.Command{
		Use:     "dead [QUEUE]",
		Short:   "Count dead messages by origin and reason",
		Long:    "Count the dead messages in QUEUE, or in " + state.DeadMessageQueue + ", by origin and reason.",
		Example: `  quorate queue dead`,
	}, func(ctx context.Context, o *operator, args []string) error {
		page, err := listAll(ctx, o, api.ListDeadGroups, api.Paging{}, func(p api.Paging) api.DeadGroupQuery {
			return api.DeadGroupQuery{DestinationRef: deadQueue(args).DestinationRef, Cursor: p.Cursor}
		})
		if err != nil {
			return err
		}
		page.Items = joinDeadGroups(page.Items)
		return showRows(o, page, "ORIGIN, REASON, MESSAGES, FIRST, LAST", func(g api.DeadGroup) []string {
			return []string{g.Origin, g.Reason, number(g.Messages), localTime(g.First), localTime(g.Last)}
		})
	})
}

// joinDeadGroups adds up the groups that recur on several pages.
func joinDeadGroups(parts []api.DeadGroup) []api.DeadGroup {
	slices.SortFunc(parts, func(a, b api.DeadGroup) int {
		return cmp.Or(cmp.Compare(a.Selector, b.Selector), a.First.Compare(b.First))
	})
	groups := []api.DeadGroup{}
	for _, part := range parts {
		if n := len(groups); n == 0 || groups[n-1].Selector != part.Selector {
			groups = append(groups, part)
		} else if groups[n-1].Messages += part.Messages; part.Last.After(groups[n-1].Last) {
			groups[n-1].Last = part.Last
		}
	}
	return groups
}
