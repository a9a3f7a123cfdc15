package bridge

import (
	"context"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// pull fetches the messages of a destination at a provider, until something fails.
func (r *run) pull(ctx context.Context, from target) error {
	if err := r.connect(ctx); err != nil {
		return err
	}
	if err := r.retryBlocked(ctx); err != nil {
		return err
	}
	subscribing, cancel := withStepTimeout(ctx)
	defer cancel()
	conn, providers := r.remotes[from.provider], []string{from.provider}
	if err := conn.subscribe(subscribing, from.Destination); err != nil {
		return providerError(from.provider, err)
	}
	return r.loop(ctx, func(ctx context.Context, wait time.Duration) error {
		batch := r.newBatch(providers)
		receiving, cancel := context.WithTimeoutCause(ctx, wait+stepTimeout, errSlow)
		defer cancel()
		messages, err := conn.receive(receiving, batch, r.limit, wait)
		if err == nil && len(messages) == 0 && r.caughtUp(nil) {
			return errDrained
		} else if err != nil || len(messages) == 0 {
			return providerError(from.provider, err)
		}
		return r.move(ctx, messages, func(ctx context.Context) error {
			sends, counts := r.routePulled(messages, from)
			err := r.complete(ctx, batch, providers, sends, nil, counts)
			if len(sends) > 0 && mayBeFull(err) {
				r.blocked = sends[:1:1]
			}
			return err
		})
	})
}

// mayBeFull reports whether storing failed in a way that dead-lettering one message cannot mend.
func mayBeFull(err error) bool {
	refused := refusalOf(err)
	return err != nil && (refused == nil || refused.msg.fault != nil)
}

// retryBlocked checks whether this cluster can now store the message that it last failed to store, in a transaction
// that it then discards. Without this check the run would fetch again and roll back. The provider counts each rollback
// as a failed delivery, and would dead-letter the message only because this cluster was full.
func (r *run) retryBlocked(ctx context.Context) error {
	if r.blocked == nil {
		return nil
	}
	batch := r.newBatch(nil)
	err := r.local.stage(ctx, batch, r.blocked, nil)
	if !mayBeFull(err) {
		r.blocked = nil
	}
	if err != nil {
		return err
	}
	return r.local.discard(ctx, batch)
}

// routePulled decides where each pulled message is stored: in the bridge's destination, in its dead message queue, or
// nowhere.
func (r *run) routePulled(messages []*sourceMessage, from target) (sends []routedMessage, counts counts) {
	here, there := target{Destination: r.spec.Destination}, r.locationOf(from)
	for _, msg := range messages {
		// A user of the provider must not be mistaken for a user of this cluster, whose names have no colon.
		if user, claimed := msg.Properties.Get(userProperty); claimed {
			msg.Properties.Set(userProperty, message.String(from.provider+":"+user.String()))
		}
		if msg.fault == nil {
			msg.fault = r.refused[msg.key]
		}
		if msg.fault == nil && (msg.visited(r.locationOf(here)) || msg.recordHop(there)) {
			if counts.looped++; from.Kind == message.Topic {
				continue
			}
			msg.fault = errLoop
		}
		if msg.fault == nil {
			sends = append(sends, routedMessage{msg, here.Destination})
			counts.forwarded++
			continue
		}
		counts.noteDead(msg)
		if to := r.spec.destination.Settings.DeadLetter; to != (message.Destination{}) {
			markDead(msg, here.Destination)
			sends = append(sends, routedMessage{msg, to})
		}
	}
	return sends, counts
}

// markDead adds the properties that the message would have if it had been dead-lettered from origin.
func markDead(msg *sourceMessage, origin message.Destination) {
	msg.keepID()
	if msg.Destination = origin; msg.Validate() != nil { // only its body can be kept
		msg.Message = &message.Message{
			Destination: origin, Priority: message.DefaultPriority, Persistent: true, BodyKind: msg.BodyKind, Body: msg.Body, Compressed: msg.Compressed,
		}
	}
	entry := state.OutboxEntry{Reason: state.Undeliverable, Origin: state.Address{Destination: origin}, At: time.Now().UnixMilli()}
	msg.Message = entry.Message(msg.Append(nil), origin)
	msg.Properties.Set("JMS_SUN_DMQ_UNDELIVERED_COMMENT", message.String(fmt.Sprintf("a bridge could not store it: %.512s", msg.fault.Error())))
}
