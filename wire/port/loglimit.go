package port

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

const logInterval = 5 * time.Second

// logLimiter limits the rate of one kind of log line, so that a client that keeps trying cannot fill the log.
type logLimiter struct {
	mu      sync.Mutex
	last    time.Time
	demoted int // lines written at debug level since last
}

// log writes at the given level once in logInterval, and otherwise at debug level.
func (l *logLimiter) log(logger hclog.Logger, level hclog.Level, text string, pairs ...any) {
	l.mu.Lock()
	if time.Since(l.last) < logInterval {
		level = hclog.Debug
		l.demoted++
	} else {
		if l.demoted > 0 {
			pairs = append(pairs, "others_since_last_line", l.demoted)
		}
		l.last, l.demoted = time.Now(), 0
	}
	l.mu.Unlock()
	logger.Log(level, text, pairs...)
}
