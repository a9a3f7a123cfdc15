package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/bridge/dialect"
	"github.com/quoratemq/quorate/wire/bridge/provider"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// errIncomplete stops a pull at a message that must stay at its broker.
var errIncomplete = errors.New("did not arrive whole, so it stays at the broker")

// errHeld means that the connection must stay open. Each new connection would count one more delivery of the incomplete
// message and of those prefetched with it, until the broker dead-lettered them.
var errHeld = errors.New("the bridge holds it until its setting or provider changes, or the broker closes the connection")

func incomplete(f *frame.Frame, why error) error {
	return fmt.Errorf("message %.128q %w: %w", f.Get("message-id"), errIncomplete, why)
}

// stompPulling is the state of a pull.
type stompPulling struct {
	subscription dialect.Subscription
	// first is a message that came before the subscription was confirmed.
	first *frame.Frame
	// stuck is why no message can be received after the current batch.
	stuck error

	// The current batch, with the ACK frame of each message.
	batch batchID
	acks  []*frame.Frame
}

func (r *stompRemote) subscribe(ctx context.Context, d message.Destination) (err error) {
	p := &r.pulling
	p.subscription = dialect.Subscription{Name: r.spec.clientName, Kind: d.Kind, Destination: r.nameOf(d), Messages: batchMessages, Bytes: batchBytes}
	f := r.product.Subscribe(p.subscription, r.socket.reader.Version)
	f.Add("receipt", "subscribed")
	_ = r.socket.write(f, true) // the reader reports a broken socket
	select {
	case <-r.socket.receipts:
	case p.first = <-r.socket.messages: // the receipt could be behind more messages than the socket holds
		if p.first == nil {
			return r.socket.fault
		}
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

// unsubscribe subscribes first, since RabbitMQ deletes only a subscription that the connection has.
func (r *stompRemote) unsubscribe(ctx context.Context, d message.Destination) error {
	if r.pulling.subscription.Name == "" {
		if err := r.subscribe(ctx, d); err != nil {
			return err
		}
	}
	r.socket.dropMessages()
	for _, f := range r.product.Unsubscribe(r.pulling.subscription) {
		if _, err := r.socket.call(ctx, f); err != nil {
			return err
		}
	}
	r.pulling.subscription.Name = ""
	return nil
}

func (r *stompRemote) receive(ctx context.Context, batch batchID, limit int, wait time.Duration) (messages []*sourceMessage, _ error) {
	p := &r.pulling
	p.batch, p.acks = batch, nil
	idle := time.NewTimer(wait)
	defer idle.Stop()
	for size := 0; p.stuck == nil && (len(messages) == 0 || len(messages) < limit && size < batchBytes && len(r.socket.messages) > 0); {
		f := p.first
		if p.first = nil; f == nil {
			select {
			case f = <-r.socket.messages:
			case <-idle.C:
				return messages, nil
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
		if p.stuck = r.check(f); p.stuck != nil {
			break
		}
		size += r.socket.dequeued(f)
		next := &sourceMessage{id: r.product.MessageID(f), key: r.product.Key(f)}
		next.published, _ = strconv.ParseInt(f.Get("timestamp"), 10, 64) // it may have none
		p.acks = append(p.acks, r.ackOf(f))
		next.Message, next.fault = r.product.Read(f, time.Now())
		messages = append(messages, next)
	}
	if len(messages) == 0 {
		if errors.Is(p.stuck, errIncomplete) && r.product != dialect.Artemis { // see close
			r.socket.dropMessages()
			return nil, fmt.Errorf("%w; %w", p.stuck, errHeld)
		}
		return nil, p.stuck
	}
	return messages, nil
}

// check returns an error if a frame from the socket must not be stored and acknowledged.
func (r *stompRemote) check(f *frame.Frame) error {
	if f == nil {
		return r.socket.fault
	}
	switch why := r.product.Missing(f); {
	case why == nil || errors.Is(why, dialect.ErrEmpty) && r.provider.Options[provider.EmptyBodiesOption] == "true":
		return nil
	case errors.Is(why, dialect.ErrEmpty):
		return incomplete(f, fmt.Errorf("%w (if the destination never has those, set the option %s)", why, provider.EmptyBodiesOption))
	default:
		return incomplete(f, why)
	}
}

func (r *stompRemote) ackOf(f *frame.Frame) *frame.Frame {
	id := f.Get("message-id")
	if r.socket.reader.Version == frame.V12 {
		return frame.New(frame.Ack, "id", cmp.Or(f.Get("ack"), id))
	}
	return frame.New(frame.Ack, "message-id", id, "subscription", r.pulling.subscription.Name)
}

func (r *stompRemote) acknowledge(batch batchID) (err error) {
	p := &r.pulling
	if batch != p.batch || len(p.acks) == 0 {
		return nil
	}
	if r.product.AcksCumulatively(r.socket.reader.Version) {
		p.acks = p.acks[len(p.acks)-1:]
	}
	for i, ack := range p.acks {
		err = r.socket.write(ack, i == len(p.acks)-1) // the writer keeps its first error
	}
	p.acks = nil
	return err
}
