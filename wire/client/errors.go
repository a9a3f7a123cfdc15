package client

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Errors to test for with [errors.Is]. One error can match several: a send that
// times out in an outage may match ErrOutcomeUnknown, ErrNoQuorum and
// [context.DeadlineExceeded].
var (
	// ErrOutcomeUnknown means that the operation may or may not take effect.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrRolledBack means that nothing in the transaction took effect.
	ErrRolledBack = errors.New("transaction rolled back")
	// ErrReturned means that an acknowledgement came too late: the message went
	// back to its queue and, unless it has been purged or dead-lettered, is
	// delivered again, perhaps to another connection.
	ErrReturned = errors.New("message returned for redelivery")

	// ErrClosed means that the object, or the one it belongs to, was closed.
	ErrClosed = errors.New("closed")
	// ErrDisconnected means that no broker could be reached or that the socket broke.
	ErrDisconnected = errors.New("not connected")
	// ErrTimeout means that the broker did not answer within a limit that an [Option] sets.
	ErrTimeout = errors.New("timed out")
	// ErrNoQuorum means that a node refused to serve because it cannot reach a majority.
	ErrNoQuorum = errors.New("no quorum")
	// ErrDraining means that a node refused to serve because it is being taken out of use.
	ErrDraining = errors.New("node is draining")
	// ErrNodeFull means that a node refused to serve because it has all the connections it may.
	ErrNodeFull = errors.New("node is full")

	// ErrAuthentication means that the user name or password is wrong.
	ErrAuthentication = errors.New("login refused")
	// ErrForbidden means that this user or connection may not do that.
	ErrForbidden = errors.New("forbidden")
	// ErrNotFound means that the destination, subscription or transaction does not exist.
	ErrNotFound = errors.New("not found")
	// ErrInUse means that another connection has the client ID or the subscription.
	ErrInUse = errors.New("in use")
	// ErrFull means that the destination has no room for the message.
	ErrFull = errors.New("destination full")
	// ErrStuck means that the broker ended a non-durable subscription and dropped its
	// messages, because its consumer acknowledged none while the broker ran short of space.
	ErrStuck = errors.New("subscription was ended")
	// ErrTooLarge means that the message exceeds a size limit.
	ErrTooLarge = errors.New("too large")
	// ErrInvalid means that an argument, such as a name or a selector, is not
	// valid, or that the call does not suit the session or the message.
	ErrInvalid = errors.New("invalid")
)

// BrokerError is a broker's refusal. It matches the error above that fits it, if any.
type BrokerError struct {
	// Status is the protocol's status code, which mostly follows HTTP's.
	Status int
	// Reason is the broker's own explanation, and may be empty.
	Reason string

	kind error
}

func (e *BrokerError) Error() string {
	text := fmt.Sprintf("refused with status %d", e.Status)
	if e.kind != nil {
		text = e.kind.Error()
	}
	if e.Reason == "" {
		return text
	}
	if opening, _, _ := strings.Cut(e.Reason, ":"); strings.Contains(opening, text) {
		return e.Reason
	}
	return text + ": " + e.Reason
}

func (e *BrokerError) Unwrap() error { return e.kind }

var (
	errorOfStatus = map[packet.Status]error{
		packet.StatusBadRequest:         ErrInvalid,
		packet.StatusPreconditionFailed: ErrInvalid,
		packet.StatusForbidden:          ErrForbidden,
		packet.StatusNotAllowed:         ErrForbidden,
		packet.StatusNotFound:           ErrNotFound,
		packet.StatusConflict:           ErrInUse,
		packet.StatusGone:               ErrReturned,
		packet.StatusInvalidLogin:       ErrAuthentication,
		packet.StatusResourceFull:       ErrFull,
		packet.StatusTooLarge:           ErrTooLarge,
	}
	errorOfCause = map[string]error{
		packet.CauseNoQuorum: ErrNoQuorum,
		packet.CauseDraining: ErrDraining,
		packet.CauseNodeFull: ErrNodeFull,
		packet.CauseStuck:    ErrStuck,
	}
)

// refusal returns the error in a reply, or nil for a success.
func refusal(reply *packet.Packet) error {
	status := reply.Status()
	if status == packet.StatusOK {
		return nil
	}
	kind := cmp.Or(errorOfCause[reply.Text(packet.QuorateCause)], errorOfStatus[status])
	switch {
	case reply.Type == packet.AuthenticateReply && status == packet.StatusForbidden:
		kind = ErrAuthentication
	case reply.Type == packet.CommitTransactionReply || reply.Type == packet.PrepareTransactionReply:
		if status == packet.StatusTimeout || status == packet.StatusConflict || status == packet.StatusGone {
			kind = ErrRolledBack
		}
	}
	return &BrokerError{Status: int(status), Reason: reply.Text(packet.JMQReason), kind: kind}
}

func unknown(cause error) error { return fmt.Errorf("%w: %w", ErrOutcomeUnknown, cause) }

// unknownIf marks cause as leaving the outcome open if the request was written.
func unknownIf(written bool, cause error) error {
	if written {
		return unknown(cause)
	}
	return cause
}

// rolledBack wraps the cause of a rollback. It hides an unknown outcome of one send or acknowledgement, because after
// the rollback that outcome is known.
func rolledBack(cause error) error {
	switch {
	case errors.Is(cause, ErrOutcomeUnknown):
		return fmt.Errorf("%w: %s", ErrRolledBack, cause.Error())
	case errors.Is(cause, ErrRolledBack):
		return cause
	}
	return fmt.Errorf("%w: %w", ErrRolledBack, cause)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
