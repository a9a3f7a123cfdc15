package session

import (
	"context"
	"fmt"
	"math"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// maxGone bounds refusals.gone. To forget a destination costs at most one more refused send.
const maxGone = 1024

// pendingSend is a send to one target that has no outcome yet.
type pendingSend struct {
	target *target
	done   Done
	// unwatched says that its sender does not wait for the outcome, and
	// resent that the client sends it again if the connection ends first.
	unwatched, resent bool
}

// refusals deals with a connection's refused sends. One that is unwatched is a dropped message.
// Its partition counts that if it made the refusal. The node counts the rest, and tells the
// partitions. The dead message queue stands in for a destination that does not exist.
type refusals struct {
	node *shared
	// gone has destinations that senders must look up again: their
	// partitions heard of a deletion or a move before this node's catalog did.
	gone   map[message.Destination]bool
	warned bool
}

// errorFor turns a partition's answer to a send into an error, or nil.
func (r *refusals) errorFor(d message.Destination, status state.Status) error {
	switch status {
	case state.Full:
		return fullError(d)
	case state.NoSpace, state.Backlogged:
		return diskError(d, status)
	case state.TooLarge:
		return fmt.Errorf("%w: %q would never take it (max_message_size or max_bytes)", message.ErrTooLarge, d)
	case state.Gone:
		if len(r.gone) >= maxGone {
			clear(r.gone)
		}
		r.gone[d] = true
		return about(d.String(), errDeleted)
	}
	return refusal(status)
}

// warn is the Done of a client that asked for no answer, so that no message vanishes silently.
func (r *refusals) warn(err error) {
	if err != nil && !r.warned {
		r.warned = true
		r.node.Logger.Warn("refused a message whose sender asked for no answer; later ones of its connection are not logged",
			"reason", err)
	}
}

// count is for a send that the node refuses itself or, with cutOff, does not store because its connection has ended.
func (r *refusals) count(s pendingSend, cutOff bool) {
	if s.unwatched && (!cutOff || !s.resent) {
		r.node.dropped.Add(s.target.name, 1)
	}
}

// countResult counts the refusals of an unwatched send that a partition leaves to the node.
func (r *refusals) countResult(s pendingSend, status state.Status, over bool) {
	switch {
	case status == state.NoDestination:
		r.node.dropped.Add(deadMessageQueue, 1)
	case status == state.Gone:
		r.count(s, false)
	case status == state.Fenced || status == state.Blocked && over:
		r.count(s, true)
	}
}

func (r *refusals) countCopies(targets []target) {
	for i := range targets {
		r.node.dropped.Add(targets[i].name, 1)
	}
}

// reportDrops tells the partitions of dropped messages until ctx ends.
func (s *shared) reportDrops(ctx context.Context) {
	s.dropped.Run(ctx, func(to message.Destination, messages uint64) {
		refused, err := s.reportDrop(ctx, to, messages)
		if refused && to != deadMessageQueue {
			s.dropped.Add(deadMessageQueue, messages)
		} else if err != nil {
			s.Logger.Warn("cannot count dropped messages", "destination", to.String(), "messages", messages, "error", err)
		}
	})
}

// reportDrop returns refused, with the error, if the messages are certain not to have been counted.
func (s *shared) reportDrop(ctx context.Context, to message.Destination, messages uint64) (refused bool, err error) {
	ctx, lost := context.WithCancelCause(ctx)
	defer lost(nil)
	record := s.Cluster.Catalog().Lookup(to)
	if record == nil && to == deadMessageQueue {
		if record, err = s.Cluster.Open(ctx, to, true); err != nil {
			return false, err
		}
	}
	var partition uint32
	if record != nil {
		to, partition = record.Name, record.Partition
	} else if to.Temporary() {
		partition = s.Cluster.Home(to.Name)
	}
	session := s.Cluster.Session(partition)
	if session == nil {
		return true, ErrUnavailable
	}
	ch, err := session.Connect(state.Connect{Connection: uint64(NewConnectionID()), Epoch: 1}, lost)
	if err != nil {
		return false, err
	}
	defer ch.Close(true, func(error) {})
	r, err := ch.Start(&state.CountDropped{Destination: to, Messages: min(messages, math.MaxUint32)}).Wait(ctx)
	if err != nil {
		return false, err
	}
	return r.Status != state.OK, refusal(r.Status)
}
