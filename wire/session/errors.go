package session

import (
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/cluster/route"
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
)

var errRefusedBefore = fmt.Errorf("%w: this message was not stored when it was first sent", ErrInvalid)

var errWildcardGivenUp = fmt.Errorf("%w: a partition gave up waiting for the others, and no topic has the message", ErrUnavailable)

var errNoSpace = fmt.Errorf("%w: a node's disk is below its reserve, so sends are refused until space is freed", ErrFull)

// refusal turns a partition's answer into an error, or nil.
func refusal(status state.Status) error {
	switch status {
	case state.OK:
		return nil
	case state.Fenced:
		return fmt.Errorf("%w: %w", ErrUnknown, route.ErrFenced)
	case state.NoDestination:
		return ErrNoDestination
	case state.Gone:
		return errDeleted
	case state.NoSubscription:
		return ErrNoSubscription
	case state.NotOwner:
		return ErrNotOwner
	case state.InUse:
		return ErrInUse
	case state.Stale:
		return ErrStale
	case state.Full:
		return ErrFull
	case state.NoSpace:
		return errNoSpace
	case state.RefusedBefore:
		return errRefusedBefore
	case state.RolledBack:
		return ErrRolledBack
	case state.NoTransaction:
		return ErrNoTransaction
	default:
		return fmt.Errorf("%w: the partition answered %s", ErrInvalid, status)
	}
}

// rolledBack says why a partition rolled a transaction back.
func rolledBack(cause state.Status) error {
	switch cause {
	case state.Full:
		return fmt.Errorf("%w: one of its destinations is full (max_depth or max_bytes)", ErrRolledBack)
	case state.TooLarge:
		return fmt.Errorf("%w: one of its messages is too large for its destination", ErrRolledBack)
	case state.Gone:
		return fmt.Errorf("%w: one of its destinations was deleted, or moved to another partition", ErrRolledBack)
	}
	return ErrRolledBack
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

func unknownID(what string, id int64) error { return fmt.Errorf("%w: %s %d", ErrNoSuchID, what, id) }
