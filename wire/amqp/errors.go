package amqp

import (
	"errors"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
)

// conditions gives the condition for each kind of refusal. The first that matches counts.
var conditions = []struct {
	kind      error
	condition string
}{
	{session.ErrRolledBack, frame.TransactionRollback},
	{session.ErrForbidden, frame.UnauthorizedAccess},
	{auth.ErrBadLogin, frame.UnauthorizedAccess},
	{session.ErrNoDestination, frame.NotFound},
	{session.ErrNoSubscription, frame.NotFound},
	{session.ErrNotOwner, frame.ResourceLocked},
	{session.ErrInUse, frame.ResourceLocked},
	{session.ErrFull, frame.ResourceLimitExceeded},
	{session.ErrStuck, frame.ResourceLimitExceeded},
	{message.ErrTooLarge, frame.MessageSizeExceeded},
	{session.ErrBadSelector, frame.InvalidField},
	{session.ErrInvalid, frame.InvalidField},
	{session.ErrNeedsClientID, frame.PreconditionFailed},
	{session.ErrStale, frame.PreconditionFailed},
}

// refusal returns an error as the client is told it, or nil for nil.
func refusal(err error) *frame.Error {
	if e, ok := errors.AsType[*frame.Error](err); ok || err == nil {
		return e
	}
	for _, c := range conditions {
		if errors.Is(err, c.kind) {
			return &frame.Error{Condition: c.condition, Description: err.Error()}
		}
	}
	return &frame.Error{Condition: frame.InternalError, Description: err.Error()}
}

// endsConnection reports whether a request has failed in a way that the client must not be told as its answer, and closes the
// connection if so. Either the outcome is unknown, or another node may do better, and clients fail over only with a whole connection.
func (c *connection) endsConnection(err error) bool {
	switch {
	case err == nil:
		return false
	case errors.Is(err, session.ErrUnknown) || errors.Is(err, conn.ErrClosing) || c.ctx.Err() != nil:
		c.drop(err)
	case errors.Is(err, session.ErrUnavailable):
		c.out.dismiss(frame.Errorf(frame.ConnectionForced, "%v", err), conn.DrainTimeout)
	default:
		return false
	}
	return true
}

// drop closes the connection, leaving requests unanswered.
func (c *connection) drop(cause error) {
	c.out.dismiss(frame.Errorf(frame.ConnectionForced, "%v", cause), 0)
}

// sessionError is a fault of the client's that ends one session.
type sessionError struct{ cause *frame.Error }

func (e sessionError) Error() string { return e.cause.Error() }

func sessionErrorf(condition, format string, args ...any) error {
	return sessionError{frame.Errorf(condition, format, args...)}
}
