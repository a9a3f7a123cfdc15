package port

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const complaintInterval = 5 * time.Second

// complaints spaces one kind of log line, so that a client that keeps trying cannot fill the log.
type complaints struct {
	mu      sync.Mutex
	last    time.Time
	demoted int // since then
}

// log writes at the given level once in complaintInterval, and otherwise at debug level.
func (c *complaints) log(logger hclog.Logger, level hclog.Level, text string, pairs ...any) {
	c.mu.Lock()
	if time.Since(c.last) < complaintInterval {
		level = hclog.Debug
		c.demoted++
	} else {
		if c.demoted > 0 {
			pairs = append(pairs, "others_since_last_line", c.demoted)
		}
		c.last, c.demoted = time.Now(), 0
	}
	c.mu.Unlock()
	logger.Log(level, text, pairs...)
}
