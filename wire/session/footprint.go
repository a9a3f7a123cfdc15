package session

import (
	"fmt"
	"time"

	"github.com/quoratemq/quorate/partition/memory"
)

// About what each thing that a client opens takes at its node, with its front end's part.
const (
	connectionCost  = 24 << 10
	sessionCost     = 1 << 10
	senderCost      = 512
	receiverCost    = 2 << 10
	transactionCost = 512
	temporaryCost   = 1 << 10
	// targetCost is for each topic that a sender's wildcard matches.
	targetCost = 64
	// selectorCost is for each byte of a selector's text, which replicas keep compiled.
	selectorCost = 16
	// deliveryCost is for the record of a message that is not yet acknowledged.
	deliveryCost = 160
	// recordsAtOnce is how many records a connection takes memory for at a time.
	recordsAtOnce = 32
	// recordPause separates its attempts while there is none.
	recordPause = 100 * time.Millisecond
)

// footprint counts what a connection has open against the node's budget. The limits
// of one connection alone would let many connections take any amount together.
type footprint struct {
	budget *memory.Budget
	// itself has the connection, and things what is open in it.
	itself, things *memory.Holder
	// spareRecords have been paid for and are not in use.
	spareRecords int
	// retry is called when there was no memory for a record. It has the deliveries tried again a little later.
	retry func()
	ended bool
}

func newFootprint(budget *memory.Budget) footprint {
	return footprint{budget: budget, itself: budget.Holder(memory.Connections), things: budget.LastingHolder(memory.Connections)}
}

// open counts the connection itself. Only the cap refuses that, so that a burst of sends turns no client away.
func (f *footprint) open() error {
	if f.budget.Used(memory.Connections) > f.budget.Cap(memory.Connections)/8*7 {
		return fmt.Errorf("%w: it has no memory for another connection (memory_budget)", ErrUnavailable)
	}
	f.itself.Force(connectionCost)
	return nil
}

// add counts one more thing, or says why it cannot be opened.
func (f *footprint) add(what string, cost int) error {
	if f.ended || f.things.TryAcquire(cost) {
		return nil
	}
	return fmt.Errorf("%w: the node has no memory for another %s of this connection (memory_budget)", ErrFull, what)
}

// force is add for a thing that cannot be refused.
func (f *footprint) force(cost int) {
	if !f.ended {
		f.things.Force(cost)
	}
}

func (f *footprint) remove(cost int) { f.force(-cost) }

// resize changes the cost of a thing that is open, unless there is no memory for that.
func (f *footprint) resize(what string, from, to int) error {
	if to > from {
		return f.add(what, to-from)
	}
	f.remove(from - to)
	return nil
}

// canRecord reports whether there is memory for the record of one more delivery.
func (f *footprint) canRecord() bool {
	switch {
	case f.spareRecords > 0 || f.ended:
	case f.things.TryAcquire(recordsAtOnce * deliveryCost):
		f.spareRecords += recordsAtOnce
	default:
		f.retry()
	}
	return f.spareRecords > 0
}

func (f *footprint) addRecord() {
	if f.spareRecords--; f.spareRecords < 0 {
		f.spareRecords++
		f.force(deliveryCost)
	}
}

func (f *footprint) removeRecord() {
	if f.spareRecords++; f.spareRecords >= 2*recordsAtOnce {
		f.spareRecords -= recordsAtOnce
		f.remove(recordsAtOnce * deliveryCost)
	}
}

func (f *footprint) end() {
	f.ended = true
	f.itself.Release(f.itself.Held())
	f.things.Release(f.things.Held())
}

// feedLater returns a footprint's retry.
func (dp *dispatcher) feedLater() func() {
	pending := false
	return func() {
		if !pending {
			pending = true
			dp.pipe.after(recordPause, func() {
				pending = false
				dp.feed(func(*Receiver) bool { return true })
			})
		}
	}
}
