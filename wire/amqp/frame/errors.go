package frame

import "fmt"

// The error conditions of the specification.
const (
	InternalError         = "amqp:internal-error"
	NotFound              = "amqp:not-found"
	UnauthorizedAccess    = "amqp:unauthorized-access"
	DecodeError           = "amqp:decode-error"
	ResourceLimitExceeded = "amqp:resource-limit-exceeded"
	NotAllowed            = "amqp:not-allowed"
	InvalidField          = "amqp:invalid-field"
	NotImplemented        = "amqp:not-implemented"
	ResourceLocked        = "amqp:resource-locked"
	PreconditionFailed    = "amqp:precondition-failed"
	ResourceDeleted       = "amqp:resource-deleted"
	IllegalState          = "amqp:illegal-state"
	FrameSizeTooSmall     = "amqp:frame-size-too-small"

	ConnectionForced = "amqp:connection:forced"
	FramingError     = "amqp:connection:framing-error"
	Redirect         = "amqp:connection:redirect"

	HandleInUse      = "amqp:session:handle-in-use"
	UnattachedHandle = "amqp:session:unattached-handle"

	TransferLimitExceeded = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   = "amqp:link:message-size-exceeded"

	UnknownTransaction  = "amqp:transaction:unknown-id"
	TransactionRollback = "amqp:transaction:rollback"
)

// Error is why a delivery was rejected, or why a link, a session or a connection has ended.
type Error struct {
	Condition   string
	Description string
	Info        Map
}

// Errorf returns an Error with a formatted description.
func Errorf(condition, format string, args ...any) *Error {
	return &Error{Condition: condition, Description: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Condition + ": " + e.Description }

func (e *Error) code(c *coder) {
	c.required().symbol(&e.Condition)
	c.string(&e.Description)
	c.fields(&e.Info)
}

// error codes a field that has an Error.
func (c *coder) error(e **Error) {
	if inner, descriptor := c.enter(*e != nil, codeError); descriptor == codeError {
		if c.decoding {
			*e = new(Error)
		}
		(*e).code(&inner)
		c.leave(&inner)
	} else if descriptor != 0 {
		c.wrongType("error")
	}
}
