// Package jepsen tests the broker's promises against real processes that are
// killed, paused and restarted while clients work. It holds the checker of
// what the clients saw and the seeded schedule of faults; its tests are the
// experiments.
package jepsen

import (
	"errors"
	"fmt"
)

// Outcome is what a producer was told about one send.
type Outcome uint8

// A send whose outcome is Unknown may or may not have been stored.
const (
	Unknown Outcome = iota
	Confirmed
	Refused
)

// History is what one producer and one consumer saw of one queue, which has
// been drained. Messages are numbered from 0 in the order sent.
type History struct {
	// Sent holds each message's outcome, by number.
	Sent []Outcome
	// Received holds the numbers in the order of arrival.
	Received []int
}

// The ways in which a history can be wrong.
var (
	ErrLost       = errors.New("confirmed but never received")
	ErrDuplicated = errors.New("received more than once")
	ErrReordered  = errors.New("received after a later message")
	ErrPhantom    = errors.New("received though refused or never sent")
)

// Check returns nil if every confirmed message, and nothing but those and the
// ones of unknown outcome, was received exactly once and in order.
func (h History) Check() error {
	faults := map[error][]int{}
	seen := make([]bool, len(h.Sent))
	latest := -1
	for _, n := range h.Received {
		switch {
		case n < 0 || n >= len(h.Sent) || h.Sent[n] == Refused:
			faults[ErrPhantom] = append(faults[ErrPhantom], n)
			continue
		case seen[n]:
			faults[ErrDuplicated] = append(faults[ErrDuplicated], n)
		case n < latest:
			faults[ErrReordered] = append(faults[ErrReordered], n)
		}
		seen[n], latest = true, max(latest, n)
	}
	for n, outcome := range h.Sent {
		if outcome == Confirmed && !seen[n] {
			faults[ErrLost] = append(faults[ErrLost], n)
		}
	}

	const examples = 10
	var errs []error
	for _, kind := range []error{ErrLost, ErrDuplicated, ErrReordered, ErrPhantom} {
		if numbers := faults[kind]; len(numbers) > 0 {
			errs = append(errs, fmt.Errorf("%d %w, beginning with %v", len(numbers), kind, numbers[:min(len(numbers), examples)]))
		}
	}
	return errors.Join(errs...)
}
