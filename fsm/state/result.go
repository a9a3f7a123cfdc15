package state

import (
	"fmt"

	"github.com/quoratemq/quorate/fsm/codec"
)

// Status says how a command ended.
type Status uint8

// Statuses are stored in snapshots: only ever add to the end.
const (
	OK Status = iota
	// Malformed: the command contradicts itself, or the leader could not decode it, which also ends its connection.
	Malformed
	// Fenced: a newer epoch of the connection has taken over.
	Fenced
	// NoDestination: the temporary destination does not exist.
	NoDestination
	// NoSubscription: no subscription has that key.
	NoSubscription
	// NotOwner: the temporary destination is another connection's.
	NotOwner
	// InUse: the name or the subscription is taken.
	InUse
	// Stale: the acknowledged delivery has ended and the message is elsewhere.
	Stale
	// Full: a limit was reached.
	Full
	// RefusedBefore: this numbered send was not stored the first time.
	RefusedBefore
	// RolledBack: the transaction did not commit and never will.
	RolledBack
	// InDoubt: the transaction is prepared and not yet decided or finished here.
	InDoubt
	// NoTransaction: nothing is known of the transaction.
	NoTransaction
	// OutOfOrder: the step does not follow from the one before.
	OutOfOrder
	// NoSpace: a disk of the partition was too full to take the message.
	NoSpace
	// TooLarge: the message is more than its destination would ever take.
	TooLarge
	// Gone: the destination was deleted, or another partition now serves it.
	Gone
	// Blocked: the destination is full, and the send is to wait at its node; see CheckCapacity.
	Blocked
	// Backlogged: a disk of the partition is near its reserve, and the destination has too large a backlog.
	Backlogged
	// Postponed: the command had no effect, and its node is to submit it again; see Postpone.
	Postponed
	// TooCostly: the topic's selectors would take too long over an unusual message, or its transaction has too many copies.
	TooCostly
	// TooManySelectors: with this subscription, the selectors of a topic would take too long over a usual message.
	TooManySelectors
	// Forgotten: the resend was not stored, and the partition no longer knows whether its first copy was.
	Forgotten
)

// ForDisk reports whether s refuses a send for want of disk space.
func (s Status) ForDisk() bool { return s == NoSpace || s == Backlogged }

var statusNames = [...]string{
	"ok", "malformed", "fenced", "no-destination", "no-subscription", "not-owner", "in-use", "stale",
	"full", "refused-before", "rolled-back", "in-doubt", "no-transaction", "out-of-order", "no-space",
	"too-large", "gone", "blocked", "backlogged", "postponed", "too-costly", "too-many-selectors", "forgotten",
}

func (s Status) String() string {
	if int(s) < len(statusNames) {
		return statusNames[s]
	}
	return fmt.Sprintf("status-%d", uint8(s))
}

// Result is a command's answer. Few commands give Data, and each has a method that decodes it.
type Result struct {
	Status Status
	Data   []byte
}

// Plain reports whether r is success with nothing more to say, which is never stored or sent.
func (r Result) Plain() bool { return r.Status == OK && len(r.Data) == 0 }

// Append appends the encoding of r.
func (r Result) Append(dst []byte) []byte {
	return codec.AppendBytes(append(dst, byte(r.Status)), r.Data)
}

// ReadResult reverses Result.Append.
func ReadResult(r *codec.Reader) Result {
	return Result{Status: Status(r.Byte()), Data: append([]byte(nil), r.Bytes()...)}
}

func counted(n int) Result { return Result{Data: codec.AppendCount(nil, n)} }

// Count decodes the data of the result of a Remove or a CloseStuck: how many messages it took.
func (r Result) Count() int { return int(codec.NewReader(r.Data).Uint32()) }
