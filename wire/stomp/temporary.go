package stomp

import (
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/session"
)

// maxTemporaries bounds the temporary destinations of one connection.
const maxTemporaries = 1024

// temporaries are a connection's own temporary destinations. STOMP has no frame that deletes one, and an asker may
// use a new one for each request. So at the limit, the one that it unsubscribed from longest ago makes way.
type temporaries struct {
	// inUse has them all. It is false for those in left.
	inUse map[message.Destination]bool
	// left are those that have not been named since their last subscription ended, oldest first.
	left []message.Destination
}

// createIfOwn makes one of the connection's temporary destinations, the first time that it is named.
func (c *connection) createIfOwn(d message.Destination) error {
	if !c.names.owns(d) {
		return nil
	}
	own := &c.temporaries
	if inUse, exists := own.inUse[d]; exists {
		if !inUse {
			own.inUse[d], own.left = true, slices.DeleteFunc(own.left, func(other message.Destination) bool { return other == d })
		}
		return nil
	}
	if len(own.inUse) >= maxTemporaries {
		if len(own.left) == 0 {
			if err := c.endAnsweredSubscription(); err != nil {
				return err
			}
		}
		if len(own.left) == 0 {
			return fmt.Errorf("%w: a connection may use %d temporary destinations at once", session.ErrFull, maxTemporaries)
		}
		oldest := own.left[0]
		delete(own.inUse, oldest)
		own.left = own.left[1:]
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

func (c *connection) noteUnsubscribed(d message.Destination) {
	own := &c.temporaries
	if own.inUse[d] && c.subscriptions.find(func(s *subscription) bool { return s.options.Destination == d }) == nil {
		own.inUse[d], own.left = false, append(own.left, d)
	}
}
