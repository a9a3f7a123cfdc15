package workload

import (
	"errors"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/jepsen/history"
	"github.com/quoratemq/quorate/wire/client"
)

// The properties of every message.
const (
	numberProperty = "number"
	amountProperty = "amount"
)

// bodyOf varies in length and content, so that a body from the wrong place shows.
// Now and then it is large enough to travel in chunks.
func bodyOf(workload string, number int) string {
	word := workload + strconv.Itoa(number) + " "
	switch {
	case workload == backlogName && number%40 == 0:
		return strings.Repeat(word, 300<<10/len(word))
	case workload == hostileName:
		return strings.Repeat(word, hostileBody/len(word))
	}
	return strings.Repeat(word, 1+number%47)
}

// outgoing is a message to send, with its record for the history.
type outgoing struct {
	history.Op
	message *client.Message
	options []client.SendOption
}

func (p *process) newOutgoing(number int) *outgoing {
	out := &outgoing{Op: p.begin(history.Send, number), message: client.NewTextMessage(bodyOf(p.application.name, number))}
	out.message.SetProperty(numberProperty, client.IntValue(int32(number)))
	return out
}

func (p *process) newProducer(to client.Destination) *client.Producer {
	producer, err := p.session.NewProducer(p.setup, to)
	p.must(err)
	return producer
}

// pending is an operation that awaits its outcome.
type pending struct {
	history.Op
	confirmation *client.Confirmation
}

// window bounds a process's pending operations.
const window = 64

// lackedSpace reports whether a send, or the first attempt at it, was refused by a full disk.
func lackedSpace(err error) bool {
	return errors.Is(err, client.ErrFull) || strings.Contains(err.Error(), "not stored when it was first sent")
}

// collect records outcomes as they come. Hardly any error is excused, since a change of leader or of node may only
// delay a client.
func (p *process) collect(operations <-chan pending, excused func(error) bool) {
	for op := range operations {
		err := op.confirmation.Wait(p.alive)
		if p.end(err, op.Op); err != nil && !excused(err) {
			p.clientError(op.Message, string(op.Kind), err)
		}
	}
}

// produce starts a producer that pipelines up to burst messages at each step.
func (p *process) produce(to client.Destination, burst int, write func() *outgoing) {
	producer, sends := p.newProducer(to), make(chan pending, window)
	p.goProduce(func() { p.collect(sends, lackedSpace) })
	p.goProduce(func() {
		defer close(sends)
		for p.step() {
			for range 1 + p.random.IntN(burst) {
				out := write()
				confirmation, err := producer.SendAsync(p.alive, out.message, out.options...)
				if err != nil {
					p.end(err, out.Op)
					p.clientError(out.Message, "send", err)
					return
				}
				sends <- pending{out.Op, confirmation}
			}
		}
	})
}

// nextMessage returns the workload's next message, with an ordering key, for the given sources.
func (p *process) nextMessage(orderingKey string, sources ...string) *outgoing {
	out := p.newOutgoing(p.nextNumber())
	out.To, out.OrderingKey = sources, orderingKey
	return out
}
