package session

import "github.com/quoratemq/quorate/fsm/state"

// Interrupt puts back messages that the application may or may not have seen.
// They come again marked as redelivered, and no failure counts against them.
func (c *Connection) Interrupt(refs []Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.giveBack(c.take(refs), state.Interrupted)
}
