package session

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// historyTimeout bounds the wait for the partitions' answers, since the connection's other requests wait behind it.
	historyTimeout = 5 * time.Second
	// shortHistoryTimeout is for further names, once a partition has failed to answer in time.
	shortHistoryTimeout = 250 * time.Millisecond
)

// resends finds out what a connection's earlier epochs stored.
//
// A partition recognises a resend only if it took the first copy itself. By the time of the resend the
// queue may have moved, or its name may lead to another. So if the destination has changed since the
// first copy was sent, the connection asks every partition what it stored under that name.
type resends struct {
	pipe     *pipeline
	access   *access
	byName   map[message.Destination]*sendHistory
	timedOut bool
}

// sendHistory is what the partitions have said of one name.
type sendHistory struct {
	found    map[uint32][]state.SendHistory
	awaited  []uint32
	deadline time.Time
	// incomplete says that a partition may have forgotten some.
	incomplete bool
}

// storedElsewhere reports whether a resend to name was stored somewhere other than t, where the name leads now. If it
// returns a step, the caller takes that and asks again. An error means that a partition which may know has not answered.
func (r *resends) storedElsewhere(s Send, name message.Destination, t target) (bool, unlockedStep, error) {
	if r.access.catalog.Revision() >= s.ResentSince && !t.record.ChangedSince(s.ResentSince) {
		return false, nil, nil
	}
	history := r.lookUp(name)
	for partition, list := range history.found {
		for _, sends := range list {
			if (partition != t.partition || sends.Destination != t.name) && sends.Stored(s.Sequence) {
				return true, nil, nil
			}
		}
	}
	awaited := len(history.awaited)
	if awaited == 0 && history.incomplete {
		return false, nil, errSendForgotten
	} else if awaited == 0 {
		return false, nil, nil
	}
	if !time.Now().Before(history.deadline) {
		r.timedOut = true
		return false, nil, fmt.Errorf("%w: %q has changed since this message was first sent, and partition %d does not say whether it stored it",
			ErrUnavailable, name, history.awaited[0])
	}
	return false, func(ctx context.Context) error {
		ctx, cancel := context.WithDeadline(ctx, history.deadline)
		defer cancel()
		_ = r.pipe.until(ctx, func() bool { return len(history.awaited) < awaited }) // the next try sees why it ended
		return nil
	}, nil
}

// lookUp asks the partitions about a name, unless it has done so before.
func (r *resends) lookUp(name message.Destination) *sendHistory {
	if history := r.byName[name]; history != nil {
		return history
	}
	timeout := historyTimeout
	if r.timedOut {
		timeout = shortHistoryTimeout
	}
	partitions := r.pipe.node.Cluster.Partitions()
	history := &sendHistory{found: map[uint32][]state.SendHistory{}, awaited: slices.Clone(partitions), deadline: time.Now().Add(timeout)}
	r.byName[name] = history
	for _, partition := range partitions {
		r.pipe.submit(partition, &state.LookUpSends{Target: state.Target{Destination: name}}, func(result state.Result) {
			history.found[partition] = result.Histories()
			history.incomplete = history.incomplete || result.Status == state.Forgotten
			history.awaited = slices.DeleteFunc(history.awaited, func(other uint32) bool { return other == partition })
			r.pipe.changed.Notify()
		})
	}
	return history
}
