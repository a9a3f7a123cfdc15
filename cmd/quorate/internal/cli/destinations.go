package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// kind is "queue", "topic" or "subscription". Their commands differ little, so they are made from the same parts.
type kind string

func newQueueCommand() *cobra.Command {
	k := kind(api.KindQueue)
	return newGroupCommand("queue", "Inspect, configure and repair queues",
		k.list(), k.show(), k.why(), k.consumers(), k.history(), k.messages(), k.message(),
		k.create(), k.settings(), k.set(), k.unset(), k.suspend(), k.resume(),
		k.purge(), k.move(), newDeadCommand(), newRedriveCommand(), newTransfersCommand(), k.cancel(), k.resetCounters(), k.resetHistory(), k.delete())
}

func newTopicCommand() *cobra.Command {
	k := kind(api.KindTopic)
	return newGroupCommand("topic", "Inspect and configure topics",
		k.list(), k.show(), k.why(), k.consumers(), k.history(),
		k.create(), k.settings(), k.set(), k.unset(), k.suspend(), k.resume(),
		k.purge(), k.resetCounters(), k.resetHistory(), k.delete())
}

func newSubscriptionCommand() *cobra.Command {
	k := kind(api.KindSubscription)
	return newGroupCommand("subscription", "Inspect and repair the subscriptions to topics",
		k.list(), k.show(), k.why(), k.consumers(), k.history(), k.messages(), k.message(),
		k.purge(), k.move(), k.cancel(), k.setOwner(), k.resetCounters(), k.resetHistory(), k.delete())
}

// subject is the destination that a command is about.
type subject struct {
	api.DestinationRef
	// label is for sentences, such as "queue orders".
	label string
}

// describe fills in a command's texts. In them KIND and KINDS stand for the kind, and SAMPLE for an example of a name.
func (k kind) describe(use, short, long string, examples ...string) *cobra.Command {
	sample := map[kind]string{api.KindQueue: "orders", api.KindTopic: "prices", api.KindSubscription: "audit"}[k]
	fill := strings.NewReplacer("KINDS", string(k)+"s", "KIND", string(k), "SAMPLE", sample).Replace
	name, _, _ := strings.Cut(use, " ")
	for i, example := range examples {
		examples[i] = strings.TrimRight(fill("  quorate KIND "+name+" "+example), " ")
	}
	cmd := &cobra.Command{
		Use:   strings.Replace(use, "NAME", strings.ToUpper(string(k)), 1),
		Short: fill(short), Example: strings.Join(examples, "\n"),
	}
	if long != "" {
		cmd.Long = cmd.Short + ".\n\n" + fill(long)
	}
	return cmd
}

// newCommand is for a command whose first argument names a destination. run gets the other arguments.
func (k kind) newCommand(cmd *cobra.Command, run func(context.Context, *operator, subject, []string) error, options ...option) *cobra.Command {
	var clientID string
	if k == api.KindSubscription {
		options = slices.Insert(options, 0, func(*operator) {
			cmd.Flags().StringVar(&clientID, "client-id", "", "the client `ID`, if several have a subscription of that name")
		})
	}
	return newCommand(cmd, func(ctx context.Context, o *operator, args []string) (err error) {
		// Such a name is legal, but far more likely is the wrong command.
		if other, _, found := strings.Cut(args[0], ":"); found && k != api.KindSubscription && other != string(k) && (other == api.KindQueue || other == api.KindTopic) {
			return command.UsageErrorf("%q is a %s; for a %s of that name write %q", args[0], other, k, string(k)+":"+args[0])
		}
		s := k.subject(args[0])
		if k == api.KindSubscription && s.Destination != args[0] { // a name, and not an ID
			if s.Destination, err = o.findSubscription(ctx, args[0], clientID); err != nil {
				return err
			}
		}
		return run(ctx, o, s, args[1:])
	}, options...)
}

// subject takes a name with or without its kind in front.
func (k kind) subject(name string) subject {
	name = strings.TrimPrefix(name, string(k)+":")
	return subject{api.DestinationRef{Destination: string(k) + ":" + name}, string(k) + " " + name}
}

func (o *operator) destinations(ctx context.Context, q api.DestinationQuery) (api.Page[api.Destination], error) {
	return listAll(ctx, o, api.ListDestinations, q.Paging, func(p api.Paging) api.DestinationQuery {
		q.Paging = p
		return q
	})
}

func (o *operator) findSubscription(ctx context.Context, name, clientID string) (string, error) {
	page, err := o.destinations(ctx, api.DestinationQuery{Kind: api.KindSubscription, Search: api.Search{Search: name}})
	named := slices.DeleteFunc(page.Items, func(d api.Destination) bool { return d.Name != name || clientID != "" && d.ClientID != clientID })
	switch {
	case err != nil:
		return "", err
	case len(page.Warnings) > 0:
		return "", fmt.Errorf("cannot tell which subscription is called %q: %s", name, page.Warnings[0])
	case len(named) == 0:
		return "", fmt.Errorf("there is no subscription %q", name)
	case len(named) == 1:
		return named[0].ID, nil
	}
	choices := lo.Map(named, func(d api.Destination, _ int) string { return fmt.Sprintf("%s (client ID %q)", d.ID, d.ClientID) })
	return "", fmt.Errorf("%d subscriptions are called %q; give --client-id, or one of %s", len(named), name, strings.Join(choices, ", "))
}

func (k kind) list() *cobra.Command {
	q := api.DestinationQuery{Kind: string(k)}
	cmd := newCommand(k.describe("list", "List the KINDS with their statistics", "", "", "--sort depth --limit 10"), func(ctx context.Context, o *operator, _ []string) error {
		page, err := o.destinations(ctx, q)
		if err != nil {
			return err
		}
		names := map[kind]string{api.KindQueue: "QUEUE", api.KindTopic: "TOPIC, SUBSCRIPTIONS", api.KindSubscription: "SUBSCRIPTION, CLIENT ID, TOPIC"}[k]
		return showRows(o, page, names+", READY, IN PROCESS, SCHEDULED, SIZE, OLDEST, CONSUMERS, IN, OUT, STATE", func(d api.Destination) []string {
			cells := map[kind][]string{
				api.KindQueue: {d.Name}, api.KindTopic: {d.Name, number(d.Subscriptions)}, api.KindSubscription: {d.Name, d.ClientID, d.Topic},
			}[k]
			if c := d.Counts; c != nil {
				return append(cells, number(c.Ready), number(c.InProcess), number(c.Scheduled), output.ByteSize(uint64(c.Bytes)), age(d.OldestAgeMillis),
					number(c.Consumers), number(d.Totals.Enqueued), number(d.Totals.Acknowledged), destinationState(d))
			}
			return append(append(cells, slices.Repeat([]string{"?"}, 8)...), destinationState(d))
		})
	})
	addSearchFlags(cmd, &q.Search)
	cmd.Flags().StringVar(&q.Sort, "sort", "", "by `WHAT`: name, depth, bytes, consumers, oldest or rate (default: name)")
	completeFlag(cmd, "sort", "name", "depth", "bytes", "consumers", "oldest", "rate")
	if k == api.KindSubscription {
		cmd.Flags().StringVar(&q.Topic, "topic", "", "list only those that receive from `TOPIC`")
	}
	return cmd
}

func destinationState(d api.Destination) string {
	var words []string
	for word, holds := range map[string]bool{
		"no leader": d.Counts == nil, "stalled": d.Stalled, "suspended": d.Suspended, "temporary": d.Temporary, "durable": d.Durable, "shared": d.Shared,
		number(d.Outgoing) + " outgoing": d.Outgoing > 0, number(d.Incoming) + " incoming": d.Incoming > 0, "owned by " + d.Owner: d.Owner != "",
		"refusing sends (" + d.Refused + ")": d.Refused != "",
	} {
		if holds {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return strings.Join(words, ", ")
}

func (k kind) show() *cobra.Command {
	return k.newCommand(k.describe("show NAME", "Show all the statistics of a KIND", "", "SAMPLE"), func(ctx context.Context, o *operator, s subject, _ []string) error {
		d, err := call(ctx, o, api.GetDestination, s.DestinationRef)
		if err != nil {
			return err
		}
		var warnings []string
		if d.Counts == nil {
			warnings = []string{fmt.Sprintf("the leader of partition %d did not answer", d.Partition)}
		}
		return show(o, d, warnings, func(t output.Table) {
			t.Pairs("Name", d.Name, "Partition", number(d.Partition), "State", destinationState(d))
			switch k {
			case api.KindSubscription:
				t.Pairs("Topic", d.Topic, "Client ID", d.ClientID, "Selector", d.Selector)
			case api.KindTopic:
				t.Pairs("Subscriptions", number(d.Subscriptions))
			}
			if d.Counts != nil {
				t.Pairs("Depth", number(d.Depth), "Outgoing", number(d.Outgoing), "Incoming", number(d.Incoming))
				writeStats(t, *d.Counts, *d.Totals)
				t.Pairs("Receivers", number(d.Receivers), "Oldest", age(d.OldestAgeMillis), "Last message", localTime(d.LastMessage),
					"Duplicate keys", fmt.Sprintf("%d (%d evicted early)", d.DuplicateKeys, d.DuplicateKeysEvicted))
			}
		})
	})
}

func writeStats(t output.Table, c api.Counts, n api.Totals) {
	t.Pairs("Ready", number(c.Ready), "In process", number(c.InProcess), "Scheduled", number(c.Scheduled), "Size", output.ByteSize(uint64(c.Bytes)),
		"Total in", number(n.Enqueued), "Total out", number(n.Acknowledged), "Redelivered", number(n.Redelivered), "Expired", number(n.Expired),
		"Dead", number(n.Dead), "Dropped", number(n.Dropped), "Duplicates", number(n.Duplicates), "Purged", number(n.Purged), "Moved", number(n.Moved),
		"Consumers", number(c.Consumers))
}

func (k kind) why() *cobra.Command {
	return k.newCommand(k.describe("why NAME", "Say why a KIND delivers nothing", "", "SAMPLE"), func(ctx context.Context, o *operator, s subject, _ []string) error {
		why, err := call(ctx, o, api.GetWhy, s.DestinationRef)
		if err != nil {
			return err
		}
		return show(o, why, nil, func(t output.Table) {
			for _, reason := range why.Reasons {
				t.Row(reason.Text)
			}
		})
	})
}

func (k kind) consumers() *cobra.Command {
	receivers := false
	cmd := k.newCommand(k.describe("consumers NAME", "List the consumers of a KIND", "", "SAMPLE", "SAMPLE --receivers"), func(ctx context.Context, o *operator, s subject, _ []string) error {
		page, err := listAll(ctx, o, api.ListConsumers, api.Paging{}, func(p api.Paging) api.ConsumerQuery {
			return api.ConsumerQuery{DestinationRef: s.DestinationRef, Paging: p, Receivers: receivers}
		})
		if err != nil {
			return err
		}
		return showRows(o, page, "CONSUMER, CONNECTION, NODE, CREDIT, DELIVERED, IN PROCESS, SINCE, SUBSCRIPTION, SELECTOR", func(c api.Consumer) []string {
			credit := yesOrNo(c.Receiver)
			if c.Closed {
				credit = "closed"
			}
			return []string{c.ID, c.Connection, c.Node, credit, number(c.Delivered), number(c.InProcess), localTime(c.InProcessSince), c.Subscription, c.Selector}
		})
	})
	cmd.Flags().BoolVar(&receivers, "receivers", false, "list only those that have credit and wait for a message")
	return cmd
}

func (k kind) history() *cobra.Command {
	return k.newCommand(k.describe("history NAME", "Show a KIND's counts by the hour", "", "SAMPLE"), func(ctx context.Context, o *operator, s subject, _ []string) error {
		history, err := call(ctx, o, api.GetHistory, s.DestinationRef)
		if err != nil {
			return err
		}
		return showRows(o, api.Page[api.Hour]{Items: history.Hours}, "HOUR, IN, OUT, REDELIVERED, EXPIRED, DEAD, DROPPED, DUPLICATES", func(h api.Hour) []string {
			return []string{localTime(h.Start), number(h.Enqueued), number(h.Acknowledged), number(h.Redelivered), number(h.Expired), number(h.Dead), number(h.Dropped), number(h.Duplicates)}
		})
	})
}
