// Package takeover lets the broker's own code dial as the successor of an earlier
// connection. It is kept from the client's public API because a wrong epoch loses messages.
package takeover

import "context"

// Claim makes a connection the successor of all that the same user has dialled
// with that ID and a lower epoch. Quorate fences those at once, even if their
// process is frozen: their messages return, and their client ID is free. OpenMQ
// takes over nothing.
type Claim struct {
	// ID is positive.
	ID int64
	// Epoch must exceed each earlier one by more than the number of requests and
	// sends made under it; the time in microseconds suits. With a lower one the
	// connection is dropped, or its sends outside transactions are taken for repeats.
	Epoch int64
}

type key struct{}

// With returns the context to dial with.
func With(ctx context.Context, claim Claim) context.Context {
	return context.WithValue(ctx, key{}, claim)
}

// From returns the zero Claim if ctx has none.
func From(ctx context.Context) Claim {
	claim, _ := ctx.Value(key{}).(Claim)
	return claim
}
