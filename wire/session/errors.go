package session

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
)

// The kinds of refusal. The errors that wrap them are worded for the client.
var (
	ErrInvalid        = errors.New("invalid request")
	ErrBadSelector    = errors.New("invalid selector")
	ErrForbidden      = errors.New("forbidden")
	ErrNotOwner       = errors.New("the temporary destination belongs to another connection")
	ErrNoDestination  = errors.New("no such destination")
	ErrNoSubscription = errors.New("no such subscription")
	ErrNoTransaction  = errors.New("no such transaction")
	ErrNoSuchID       = errors.New("unknown ID")
	ErrInUse          = errors.New("in use")
	ErrNeedsClientID  = errors.New("this subscription needs a client ID")
	ErrStale          = errors.New("the delivery has ended, by a reconnect or its ack_timeout, and the message may be delivered again")
	ErrFull           = errors.New("limit reached")
	ErrRolledBack     = errors.New("the transaction was rolled back")
	ErrForgotten      = errors.New("the transaction's outcome is no longer known")
	// ErrUnavailable means that the request certainly had no effect.
	ErrUnavailable = errors.New("the cluster is unavailable")
	// ErrUnknown means that the connection is over and the request may have
	// taken effect. The client must get no answer to it.
	ErrUnknown = errors.New("the outcome is unknown")
	// ErrEvicted is wrapped by the cause that Client.Drop is given when the broker
	// closes a connection on purpose. Its words may be passed on to the client.
	ErrEvicted = errors.New("the broker closed the connection")
	// ErrDuplicateIDUnused refuses a send whose DuplicateID would have no effect.
	ErrDuplicateIDUnused = fmt.Errorf("%w: duplicates are not looked for", ErrInvalid)
)

var (
	errRefusedBefore    = fmt.Errorf("%w: this message was not stored when it was first sent", ErrInvalid)
	errWildcardGivenUp  = fmt.Errorf("%w: a partition gave up waiting for the others, and no topic has the message", ErrUnavailable)
	errTooCostly        = fmt.Errorf("%w: this message has so many properties, or such long ones, that the topic's selectors would take over %v longer than usual", ErrFull, state.MaxSurplusCost)
	errTooManySelectors = fmt.Errorf("%w: with this subscription, the topic's selectors would take too long over each message; use a simpler selector, such as one comparison with = or IN", ErrFull)
	errSendForgotten    = errors.New("the partition had too many sends to remember, and no longer knows whether this message was stored when it was first sent")
	errDeleted          = fmt.Errorf("%w: it was deleted, or moved to another partition", ErrNoDestination)
	errNotOpen          = fmt.Errorf("%w: it is not open on this connection", ErrRolledBack)
)

var statusErrors = map[state.Status]error{
	state.Fenced:           fmt.Errorf("%w: %w", ErrUnknown, route.ErrFenced),
	state.NoDestination:    ErrNoDestination,
	state.Gone:             errDeleted,
	state.NoSubscription:   ErrNoSubscription,
	state.NotOwner:         ErrNotOwner,
	state.InUse:            ErrInUse,
	state.Stale:            ErrStale,
	state.Full:             ErrFull,
	state.TooCostly:        errTooCostly,
	state.TooManySelectors: errTooManySelectors,
	state.Forgotten:        errSendForgotten,
	state.RefusedBefore:    errRefusedBefore,
	state.RolledBack:       ErrRolledBack,
	state.NoTransaction:    ErrNoTransaction,
}

// refusal turns a partition's answer into an error, or nil.
func refusal(status state.Status) error {
	if status == state.OK {
		return nil
	} else if err := statusErrors[status]; err != nil {
		return err
	}
	return fmt.Errorf("%w: the partition answered %s", ErrInvalid, status)
}

// firstRefusal returns the first refusal among results, or else err.
func firstRefusal(results []state.Result, err error) error {
	for _, r := range results {
		switch {
		case r.Cause().ForDisk():
			return fmt.Errorf("%w: %s", ErrRolledBack, diskError(r.RefusedBy(), r.Cause()).Error())
		case r.Status == state.RolledBack:
			return cmp.Or(rollbackCauses[r.Cause()], ErrRolledBack)
		case r.Status != state.OK:
			return refusal(r.Status)
		}
	}
	return err
}

// rollbackCauses says why a partition rolled a transaction back.
var rollbackCauses = map[state.Status]error{
	state.Full:      fmt.Errorf("%w: one of its destinations is full (max_depth or max_bytes)", ErrRolledBack),
	state.TooLarge:  fmt.Errorf("%w: one of its messages is too large for its destination", ErrRolledBack),
	state.TooCostly: fmt.Errorf("%w: its messages would make more than %d copies for subscriptions, or their selectors would take over %v longer than usual for one", ErrRolledBack, state.MaxStagedCopies, state.MaxSurplusCost),
	state.Gone:      fmt.Errorf("%w: one of its destinations was deleted, or moved to another partition", ErrRolledBack),
}

// about says what an error, if there is one, is about.
func about(subject string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%q: %w", subject, err)
}

func tooMany(what string, limit int) error {
	return fmt.Errorf("%w: a connection may have %d %s", ErrFull, limit, what)
}

// UnknownID returns the error for a request that names something that is not open.
func UnknownID(what string, id int64) error { return fmt.Errorf("%w: %s %d", ErrNoSuchID, what, id) }

func fullError(d message.Destination) error {
	return fmt.Errorf("%w: %q is full (max_depth or max_bytes)", ErrFull, d)
}

// diskError explains a status that is ForDisk.
func diskError(d message.Destination, status state.Status) error {
	if status == state.NoSpace {
		return fmt.Errorf("%w: a node's disk is below its reserve, so sends to %q are refused until space is freed", ErrFull, d)
	}
	holder := "it"
	if d.Kind == message.Topic {
		holder = "a subscription to it"
	}
	return fmt.Errorf("%w: %q takes no sends, because a node's disk is near its reserve and %s has a large backlog; consume or purge that",
		ErrFull, d, holder)
}

// BodyTooLarge returns the error for a body that passes BodyLimit.
func BodyTooLarge(d message.Destination, size, limit int) error {
	return fmt.Errorf("%w: a body of %d bytes, and the max_message_size of %q is %s",
		message.ErrTooLarge, size, d, settings.FormatSize(int64(limit)))
}
