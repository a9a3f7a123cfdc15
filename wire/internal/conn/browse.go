package conn

import (
	"context"
	"errors"
	"time"

	"github.com/quoratemq/quorate/partition/memory"
)

// browseStallTimeout replaces Options.StallTimeout for a browser's messages while others wait for memory.
const browseStallTimeout = 5 * time.Second

var errBrowserStalled = errors.New("the client has stopped reading a browser's messages, and others need their memory")

// AwaitBrowsed is AwaitWritten for session.BrowseOptions.Written. It ends the connection of a client that keeps other queries waiting.
func (c *Conn) AwaitBrowsed(ctx context.Context) error {
	for opened := c.opened.Load(); ; {
		before := c.written.Load() + c.pieces.Load()
		brief, cancel := context.WithTimeout(ctx, browseStallTimeout)
		err := c.await(brief, func() bool { return c.written.Load() >= opened })
		cancel()
		if err == nil || ctx.Err() != nil || c.sealed.Load() {
			return err
		}
		if c.written.Load()+c.pieces.Load() == before && c.options.Memory.Waiting(memory.Queries) > 0 {
			c.End(errBrowserStalled)
		}
	}
}
