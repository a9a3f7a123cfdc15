package stomp

import (
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/session"
)

// maxTemporaries bounds the temporary destinations of one connection.
const maxTemporaries = 1024

// temporaries are a connection's own temporary destinations. STOMP has no frame that deletes one, and a client may use
// a new one for each request. So at the limit, the one that the client unsubscribed from longest ago is deleted.
type temporaries struct {
	// inUse has them all. It is false for those in unused.
	inUse map[message.Destination]bool
	// unused are those that no frame has named since their last subscription ended, oldest first.
	unused []message.Destination
}

// createIfOwn makes one of the connection's temporary destinations, the first time that it is named.
func (c *connection) createIfOwn(d message.Destination) error {
	if !c.names.owns(d) {
		return nil
	}
	own := &c.temporaries
	if inUse, exists := own.inUse[d]; exists {
		if !inUse {
			own.inUse[d], own.unused = true, slices.DeleteFunc(own.unused, func(other message.Destination) bool { return other == d })
		}
		return nil
	}
	if len(own.inUse) >= maxTemporaries {
		if len(own.unused) == 0 {
			if err := c.endAnsweredSubscription(); err != nil {
				return err
			}
		}
		if len(own.unused) == 0 {
			return fmt.Errorf("%w: a connection may use %d temporary destinations at once", session.ErrFull, maxTemporaries)
		}
		oldest := own.unused[0]
		delete(own.inUse, oldest)
		own.unused = own.unused[1:]
		if err := c.session.DestroyDestination(c.ctx, oldest); err != nil {
			return err
		}
	}
	if own.inUse == nil {
		own.inUse = map[message.Destination]bool{}
	}
	own.inUse[d] = true
	return c.session.CreateDestination(c.ctx, d)
}

// noteUnsubscribed marks d as unused, if it is one of the temporaries and no subscription to it remains.
func (own *temporaries) noteUnsubscribed(d message.Destination, remaining *subscriptions) {
	if own.inUse[d] && remaining.find(func(s *subscription) bool { return s.options.Destination == d }) == nil {
		own.inUse[d], own.unused = false, append(own.unused, d)
	}
}
