package loadgen

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"
)

// MinSize is the bytes at the start of a body that hold its number and the time at which it was sent.
const MinSize = 16

func stamp(body []byte, number int64, sent time.Duration) {
	binary.BigEndian.PutUint64(body, uint64(number))
	binary.BigEndian.PutUint64(body[8:], uint64(sent))
}

// tally numbers a run's messages and checks that each copy comes back once. It
// is safe for concurrent use. Times count from the start of the run.
type tally struct {
	size, copies int
	// complete is closed when sending has ended and everything has arrived.
	complete chan struct{}

	mu                          sync.Mutex
	sent, confirmed, received   int64
	sendingEnded                bool
	seen                        []uint64 // a bit for each copy of each message sent
	confirmTimes, endToEndTimes histogram
}

func newTally(size, copies int) *tally {
	return &tally{size: size, copies: copies, complete: make(chan struct{}), confirmTimes: newHistogram(), endToEndTimes: newHistogram()}
}

// issue returns the next message's number.
func (t *tally) issue() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sent++
	for int64(len(t.seen))*64 < t.sent*int64(t.copies) {
		t.seen = append(t.seen, 0)
	}
	return t.sent - 1
}

func (t *tally) confirm(took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.confirmed++
	t.confirmTimes.record(took)
}

func (t *tally) receive(subscriber int, body []byte, now time.Duration) error {
	if len(body) != t.size {
		return fmt.Errorf("a body of %d bytes arrived in place of %d", len(body), t.size)
	}
	number, sent := binary.BigEndian.Uint64(body), time.Duration(binary.BigEndian.Uint64(body[8:]))
	position := number*uint64(t.copies) + uint64(subscriber)
	word, bit := position/64, uint64(1)<<(position%64)

	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case number >= uint64(t.sent):
		return errors.New("a message arrived that was never sent")
	case t.seen[word]&bit != 0:
		return fmt.Errorf("message %d arrived twice", number)
	}
	t.seen[word] |= bit
	t.received++
	t.endToEndTimes.record(now - sent)
	t.checkComplete()
	return nil
}

func (t *tally) endSending() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sendingEnded = true
	t.checkComplete()
}

func (t *tally) checkComplete() {
	if t.sendingEnded && t.received == t.sent*int64(t.copies) {
		close(t.complete)
	}
}

// progress is the counts of messages at one moment.
type progress struct{ sent, confirmed, received int64 }

func (t *tally) progress() progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return progress{t.sent, t.confirmed, t.received}
}
