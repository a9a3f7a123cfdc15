package workload

import (
	"context"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/jepsen/history"
	"github.com/quoratemq/quorate/wire/client"
)

func (p *process) newConsumer(from client.Destination, options ...client.ConsumerOption) *client.Consumer {
	consumer, err := p.session.NewConsumer(p.setup, from, options...)
	p.must(err)
	return consumer
}

// receive records the next message as coming from source, and returns the record of an acknowledgement for it.
func (p *process) receive(ctx context.Context, consumer *client.Consumer, source string) (*client.Message, history.Op, error) {
	op := p.begin(history.Receive, 0)
	m, err := consumer.Receive(ctx)
	if err != nil {
		return nil, op, err
	}
	op.Message, op.Amount = int(m.Properties[numberProperty].Int()), int(m.Properties[amountProperty].Int())
	op.From, op.Priority, op.Deliveries, op.Redelivered = source, m.Priority, m.DeliveryCount, m.Redelivered
	p.end(nil, op)
	if text, _ := m.Text(); text != bodyOf(p.application.name, op.Message) {
		p.clientError(op.Message, "receive", fmt.Errorf("the body is %.100q", text))
	}
	ack := p.begin(history.Ack, op.Message)
	ack.From, ack.Amount = source, op.Amount
	return m, ack, nil
}

// subscription says what a consumer takes, and how it behaves.
type subscription struct {
	source  string
	from    client.Destination
	options []client.ConsumerOption
	// reopens makes the consumer close now and then, and open again.
	reopens bool
	// late means that it starts only when the producers have stopped.
	late bool
}

// consume starts a consumer that acknowledges what it gets, but at times first gives it back.
func (p *process) consume(s subscription) {
	var consumer *client.Consumer
	if !s.late {
		consumer = p.newConsumer(s.from, s.options...)
	}
	acks := make(chan pending, window)
	p.consumers.Go(func() {
		p.collect(acks, func(err error) bool { return errors.Is(err, client.ErrReturned) || errors.Is(err, client.ErrClosed) })
	})
	p.consumers.Go(func() {
		defer close(acks)
		if s.late {
			<-p.working.Done()
		}
		for {
			if consumer == nil {
				if consumer = p.reopen(s); consumer == nil {
					return
				}
			}
			m, ack, err := p.receive(p.alive, consumer, s.source)
			switch {
			case err != nil:
				p.clientError(0, "receive", err)
				return
			case p.oneIn(40):
				p.reject(ack)
				continue
			}
			acks <- pending{ack, m.AckAsync()}
			if s.reopens && p.oneIn(8) {
				_ = consumer.Close() // each acknowledgement has its own record
				consumer = nil
				p.step()
			}
		}
	})
}

// reopen returns nil only if the client is to give up. Unlike a send, making a consumer may fail in an outage.
func (p *process) reopen(s subscription) *client.Consumer {
	for {
		consumer, err := p.session.NewConsumer(p.alive, s.from, s.options...)
		if err == nil || !p.pause() {
			return consumer
		}
	}
}

// reject gives back the message that op would have acknowledged.
func (p *process) reject(op history.Op) {
	op.Kind = history.Reject
	err := p.session.Recover(p.alive)
	if p.end(err, op); errors.Is(err, client.ErrInvalid) {
		p.clientError(op.Message, "recover", err)
	}
}
