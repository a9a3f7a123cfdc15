package main

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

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
	o, q := new(operator), api.MessageQuery{Paging: api.Paging{Limit: defaultListed}}
	cmd := k.describe("messages NAME", "List a KIND's messages without consuming them", "",
		"SAMPLE", `SAMPLE --state in_process --selector "region = 'EU'"`)
	k.about(o, cmd, func(ctx context.Context, s subject, _ []string) error {
		if q.DestinationRef, q.State = s.DestinationRef, strings.ReplaceAll(q.State, "-", "_"); !o.asJSON {
			q.BodyBytes = previewBytes
		}
		page, err := gather(ctx, o, api.ListMessages, q.Paging, func(p api.Paging) api.MessageQuery {
			part := q
			part.Paging = p
			return part
		})
		if err != nil {
			return err
		}
		return show(o, page, nil, func(t table) {
			t.row("REF", "SENT", "PRIORITY", "DELIVERIES", "SIZE", "BODY")
			for _, m := range page.Items {
				t.row(m.Ref, moment(m.Timestamp), number(m.Priority), number(m.DeliveryCount), byteSize(uint64(m.BodySize)), preview(m))
			}
			if page.Next != "" {
				t.gap()
				t.row("There may be more: go on with --cursor " + page.Next)
			}
		})
	})
	cmd.Flags().StringVar(&q.State, "state", api.Ready, "list those that are ready, scheduled or in_process")
	offer(cmd, "state", api.Ready, api.Scheduled, api.InProcess)
	addSelectorFlag(cmd, &q.Selector)
	cmd.Flags().Var((*limitFlag)(&q.Limit), "limit", "list at most `N`")
	cmd.Flags().StringVar(&q.Cursor, "cursor", "", "go on from the `CURSOR` that a listing ended with")
	return cmd
}

func addSelectorFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().StringVar(selector, "selector", "", "take only the messages that match this JMS `SELECTOR`")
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
	o, bodyOnly := new(operator), false
	cmd := k.describe("message NAME REF", "Show one message", `REF is from "quorate KIND messages".`, "SAMPLE 1-0-5000000000000001", "SAMPLE 1-0-5000000000000001 --body > body.bin")
	k.about(o, cmd, func(ctx context.Context, s subject, args []string) error {
		m, err := call(ctx, o, api.GetMessage, api.MessageRef{DestinationRef: s.DestinationRef, Message: args[0], BodyBytes: message.MaxBodySize})
		if err != nil {
			return err
		}
		if bodyOnly {
			_, err := o.cmd.OutOrStdout().Write(append(m.BodyBase64, m.Body...))
			return err
		}
		return show(o, m, nil, func(t table) {
			t.pairs("ID", m.ID, "Destination", m.Destination, "Sent", moment(m.Timestamp), "Due", moment(m.Due), "Expires", moment(m.Expiration),
				"Priority", number(m.Priority), "Persistent", yesOrNo(m.Persistent), "Deliveries", number(m.DeliveryCount), "Consumer", m.Consumer,
				"Correlation ID", m.CorrelationID, "Type", m.Type, "Reply to", m.ReplyTo, "Body", m.BodyType+", "+byteSize(uint64(m.BodySize)))
			for i, p := range m.Properties {
				if i == 0 {
					t.gap()
					t.row("PROPERTY", "TYPE", "VALUE")
				}
				t.row(p.Name, p.Type, p.Value)
			}
			t.gap()
			for line := range strings.Lines(m.Body + hex.Dump(m.BodyBase64)) {
				fmt.Fprintln(t, printable(strings.TrimRight(line, "\r\n")))
			}
		})
	})
	cmd.Flags().BoolVar(&bodyOnly, "body", false, "write only the body, as it is")
	return cmd
}

// sweepNote is true of purge, move and redrive.
const sweepNote = "It takes the ready and scheduled messages that are there when it starts, and leaves those in process."

// confirmSweep asks before a verb is done to messages.
func (o *operator) confirmSweep(ctx context.Context, s subject, selector, verb, tail string) error {
	held, err := o.holdings(ctx, s)
	if err != nil {
		return err
	}
	which := "all the messages of the " + s.label
	if selector != "" {
		which = fmt.Sprintf("the messages of the %s that match %s", s.label, selector)
	}
	return o.confirm(ctx, fmt.Sprintf("%s %s %s%s?", held, verb, which, tail))
}

func (k kind) purge() *cobra.Command {
	o, selector := new(operator), ""
	cmd := k.describe("purge NAME", "Delete a KIND's messages", sweepNote, "SAMPLE", `SAMPLE --selector "JMSType = 'test'" --yes`)
	o.asks(k.about(o, cmd, func(ctx context.Context, s subject, _ []string) error {
		if err := o.confirmSweep(ctx, s, selector, "Delete", " for good"); err != nil {
			return err
		}
		affected, err := callWithin(ctx, 0, o, api.Purge, api.Selection{DestinationRef: s.DestinationRef, Selector: selector})
		if err != nil {
			return err
		}
		return report(o, affected, fmt.Sprintf("Purged %s.", counted(int(affected.Messages), "message")))
	}))
	addSelectorFlag(cmd, &selector)
	return cmd
}

func (k kind) move() *cobra.Command {
	o, selector := new(operator), ""
	cmd := k.describe("move NAME TARGET", "Move a KIND's messages to a queue", "TARGET is a queue that exists. No message is lost or repeated.\n"+sweepNote,
		"SAMPLE parked", `SAMPLE urgent --selector "JMSPriority > 6"`)
	o.asks(k.about(o, cmd, func(ctx context.Context, s subject, args []string) error {
		to := strings.TrimPrefix(args[0], "queue:")
		if err := o.confirmSweep(ctx, s, selector, "Move", " to the queue "+to); err != nil {
			return err
		}
		affected, err := callWithin(ctx, 0, o, api.Move, api.Transfer{Selection: api.Selection{DestinationRef: s.DestinationRef, Selector: selector}, To: "queue:" + to})
		if err != nil {
			return err
		}
		return report(o, affected, fmt.Sprintf("Moved %s to %s.", counted(int(affected.Messages), "message"), to))
	}))
	addSelectorFlag(cmd, &selector)
	return cmd
}

// deadQueue returns the queue that a command about dead messages was given, or the default one.
func deadQueue(args []string) subject {
	name := state.DeadMessageQueue
	if len(args) > 0 {
		name = strings.TrimPrefix(args[0], "queue:")
	}
	return subject{api.DestinationRef{Destination: "queue:" + name}, "queue " + name}
}

func newDeadCommand() *cobra.Command {
	o := new(operator)
	return o.plain(&cobra.Command{
		Use:     "dead [QUEUE]",
		Short:   "Count dead messages by origin and reason",
		Long:    "Count the dead messages in QUEUE, or in " + state.DeadMessageQueue + ", by origin and reason.",
		Example: `  quorate queue dead`,
	}, func(ctx context.Context, args []string) error {
		page, err := gather(ctx, o, api.ListDeadGroups, api.Paging{}, func(p api.Paging) api.DeadGroupQuery {
			return api.DeadGroupQuery{DestinationRef: deadQueue(args).DestinationRef, Cursor: p.Cursor}
		})
		if err != nil {
			return err
		}
		page.Items = joinDeadGroups(page.Items)
		return showRows(o, page, "ORIGIN, REASON, MESSAGES, FIRST, LAST", func(g api.DeadGroup) []string {
			return []string{g.Origin, g.Reason, number(g.Messages), moment(g.First), moment(g.Last)}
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

func newRedriveCommand() *cobra.Command {
	o := new(operator)
	var selector, origin string
	cmd := o.asks(o.plain(&cobra.Command{
		Use:   "redrive [QUEUE]",
		Short: "Send dead messages back to where they died",
		Long: "Send the dead messages in QUEUE, or in " + state.DeadMessageQueue + `, back to where they died.

One from a topic returns to its own subscription alone. One whose origin has gone stays.`,
		Example: `  quorate queue redrive --origin orders
  quorate queue redrive --selector "JMS_SUN_DMQ_UNDELIVERED_REASON = 'EXPIRED'"`,
	}, func(ctx context.Context, args []string) error {
		if origin != "" {
			d, err := parseDestination([]string{origin})
			if err != nil {
				return err
			}
			from := fmt.Sprintf("%s = '%s'", state.OriginProperty, strings.ReplaceAll(d.String(), "'", "''"))
			if selector != "" {
				from += " AND (" + selector + ")"
			}
			selector = from
		}
		s := deadQueue(args)
		if err := o.confirmSweep(ctx, s, selector, "Redrive", ""); err != nil {
			return err
		}
		affected, err := callWithin(ctx, 0, o, api.Redrive, api.Selection{DestinationRef: s.DestinationRef, Selector: selector})
		if err != nil {
			return err
		}
		sentence := fmt.Sprintf("Redrove %s.", counted(int(affected.Messages), "message"))
		if affected.Skipped > 0 {
			sentence += fmt.Sprintf(" Left %d with no origin to return to.", affected.Skipped)
		}
		return report(o, affected, sentence)
	}))
	addSelectorFlag(cmd, &selector)
	cmd.Flags().StringVar(&origin, "origin", "", "take only those that died in `DEST`")
	return cmd
}
