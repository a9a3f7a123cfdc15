package admin

import (
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// refusals explains why a destination takes no sends.
var refusals = map[state.Status]api.Reason{
	state.NoSpace: {Cause: api.RefusedDiskLow, Text: "Its sends are refused, because a disk of its partition is below disk_reserve."},
	state.Backlogged: {Cause: api.RefusedBacklog, Text: "Its sends are refused, because a disk of its partition is near disk_reserve and it has a large backlog, " +
		"or a subscription to the same topic has. Consume or purge that, or make the disk larger."},
}

func (s *destinationRoutes) why(c *Call, r api.DestinationRef) (api.Why, error) {
	t, stats, err := s.statsOf(c, r, false)
	if err != nil {
		return api.Why{}, err
	}
	// A topic or a wildcard subscription has several parts. If some hold messages, only those are explained.
	idle := func(f inspect.DestinationStats) bool { return f.Counted && f.Ready+f.Scheduled == 0 }
	if busy := slices.DeleteFunc(slices.Clone(stats), idle); len(busy) > 0 {
		stats = busy
	}
	var why api.Why
	add := func(cause, text string) {
		if !slices.ContainsFunc(why.Reasons, func(r api.Reason) bool { return r.Cause == cause }) {
			why.Reasons = append(why.Reasons, api.Reason{Cause: cause, Text: text})
		}
	}
	config := s.Node.Catalog().SettingsOf(t.Destination)
	if config.Suspended && len(stats) == 0 {
		add(string(partition.ReasonSuspended), explain(partition.ReasonSuspended, nil, config))
	}
	for i := range stats {
		f := &stats[i]
		if !f.Counted {
			add("no-quorum", fmt.Sprintf("Partition %d has no leader that this node can reach: it needs a majority of its replicas.", f.Partition))
		}
		for _, reason := range f.Reasons {
			add(string(reason), explain(reason, f, config))
		}
		if f.Stalled {
			add("stalled", fmt.Sprintf("Messages are ready and a consumer is idle, yet nothing was delivered for %v.", partition.StallTime))
		}
	}
	switch {
	case len(stats) == 0:
		add("no-subscription", "No subscription names this topic, so only those with a matching wildcard get its messages.")
		if r, refused := refusals[s.Inspector.Refusal(c, t.Destination)]; refused {
			add(r.Cause, r.Text)
		}
	case len(why.Reasons) == 0:
		add("flowing", "Nothing holds deliveries up.")
	}
	for i := range stats {
		if r, refused := refusals[stats[i].Refusal]; refused {
			add(r.Cause, r.Text)
		}
	}
	return why, nil
}

func explain(reason partition.Reason, f *inspect.DestinationStats, config *settings.Settings) string {
	switch reason {
	case partition.ReasonEmpty:
		if f.Held > 0 {
			return fmt.Sprintf("No message is ready: all that it has are with consumers, unacknowledged (%d).", f.Held)
		}
		return "It is empty."
	case partition.ReasonDelayed:
		return fmt.Sprintf("Its next messages wait for a delivery delay or a redelivery delay (%d scheduled).", f.Scheduled)
	case partition.ReasonSuspended:
		return "It is suspended: it accepts sends, and delivers nothing until it is resumed."
	case partition.ReasonTopicSuspended:
		return "Its ready messages are from topics that are suspended, and wait until those are resumed."
	case partition.ReasonNoConsumer:
		return "It has no consumer."
	case partition.ReasonNoCredit:
		return fmt.Sprintf("No consumer has credit: each has a full prefetch buffer, or its connection has not been started (%d open, holding %d unacknowledged).",
			f.Consumers, f.Held)
	case partition.ReasonMaxUnacked:
		return fmt.Sprintf("max_unacked is %d, and that many messages await acknowledgement.", config.MaxUnacked)
	case partition.ReasonInOrder:
		return "in_order is set, and the message before has not been acknowledged."
	case partition.ReasonBusyGroup:
		return "The ready messages belong to groups (JMSXGroupID) that are busy with another consumer, or wait for a retry."
	case partition.ReasonNoMatch:
		return fmt.Sprintf("No consumer's selector matches a ready message (%d ready).", f.Ready)
	}
	return string(reason) // from a leader of a later release
}
