package stomp

import (
	"testing"

	"github.com/quoratemq/quorate/wire/stomp/frame"
)

func TestDuplicateID(t *testing.T) {
	f := startPlain(t)
	for _, destination := range []string{newQueue(), newTopic(), "/temp-queue/a", f.set(newQueue(), "duplicate_key", "order")} {
		p := f.connect().subscribe(destination)
		p.send(destination, "first", "_AMQ_DUPL_ID", "1", "order", "a")
		p.send(destination, "repeat", "_AMQ_DUPL_ID", "1", "order", "b")
		p.send(destination, "second", "_AMQ_DUPL_ID", "2", "order", "c")
		first := p.receive("first", "_AMQ_DUPL_ID", "1")
		p.receive("second")

		// To put a message back for later is no repeat. A new ID counts.
		p.sendOn(first, destination, "order", "d")
		p.sendOn(first, destination, "order", "e", "_AMQ_DUPL_ID", "3")
		p.sendOn(first, destination, "order", "f", "_AMQ_DUPL_ID", "3")
		p.send(destination, "the end")
		p.receive("first", "order", "d")
		p.receive("first", "order", "e", "_AMQ_DUPL_ID", "3")
		p.receive("the end")
	}
	p := f.connect()
	p.write(sendFrame(f.set(newQueue(), "duplicate_detection", "none"), "a", "_AMQ_DUPL_ID", "1"))
	p.refused("_AMQ_DUPL_ID")
}

func TestDuplicateIDCoversItsTransaction(t *testing.T) {
	f, queue, audit := startPlain(t), newQueue(), newQueue()
	for _, end := range []frame.Command{frame.Abort, frame.Commit, frame.Commit} {
		p := f.connect()
		p.do(frame.Begin, "transaction", "t")
		p.send(queue, "a", "transaction", "t", "_AMQ_DUPL_ID", "1")
		p.send(queue, "b", "transaction", "t")
		p.send(audit, "c", "transaction", "t")
		p.do(end, "transaction", "t")
	}
	f.holds(queue, "a", "b")
	f.holds(audit, "c")

	p := f.connect()
	p.do(frame.Begin, "transaction", "t")
	p.send(queue, "a", "transaction", "t")
	p.write(sendFrame(queue, "b", "transaction", "t", "_AMQ_DUPL_ID", "2"))
	p.refused("_AMQ_DUPL_ID must be on the first SEND")
}
