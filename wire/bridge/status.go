package bridge

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/wire/admin/api"
)

// logInterval is the least time between a bridge's warnings of one kind.
const logInterval = time.Minute

var errStalled = fmt.Errorf("a batch has been waiting for %v: its target may be full, or may not be answering", stallTime)

// counts holds the outcomes of one batch's messages.
type counts struct {
	forwarded, dead, looped uint64
	lastDead                error
}

func (c *counts) noteDead(msg *sourceMessage) {
	c.dead, c.lastDead = c.dead+1, fmt.Errorf("dead-lettered %.128s: %w", msg.id, msg.fault)
}

// status is a bridge's row in listings.
type status struct {
	mu                     sync.Mutex
	row                    api.Bridge
	warnedDown, warnedDead time.Time
	failureLogged          bool // a failure has been logged, so the recovery must be logged too
}

func (s *status) document() api.Bridge {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.row
}

// describe updates the row for a changed spec, and keeps the counts.
func (s *status) describe(spec *spec) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := spec.document()
	s.row.Routes, s.row.ExactlyOnce, s.row.State = d.Routes, d.ExactlyOnce, d.State
	s.warnedDown = time.Time{}
}

func (s *status) running(log hclog.Logger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failureLogged {
		log.Info("the bridge is running again")
	}
	if s.failureLogged = false; s.row.State != api.BridgeStopping {
		s.row.State = api.BridgeRunning
	}
}

// watchForStall shows the bridge as stalled unless done is called within stallTime.
func (s *status) watchForStall(log hclog.Logger) (done func()) {
	finished := false
	timer := time.AfterFunc(stallTime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if finished {
			return
		}
		if s.setLastError(errStalled); s.row.State == api.BridgeRunning {
			s.row.State = api.BridgeStalled
		}
		s.warn(log, "the bridge has stalled")
	})
	return func() {
		timer.Stop()
		s.mu.Lock()
		defer s.mu.Unlock()
		finished = true
	}
}

func (s *status) setLastError(err error) {
	text := fmt.Sprintf("%.1024s", strings.ReplaceAll(err.Error(), "\n", "; "))
	s.row.LastError, s.row.LastErrorAt = text, time.Now().UTC().Truncate(time.Millisecond)
}

func (s *status) failed(log hclog.Logger, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setLastError(err)
	if s.row.Failures++; s.row.State != api.BridgeStopping {
		s.row.State = api.BridgeRetrying
	}
	s.warn(log, "the bridge failed, and keeps trying")
}

func (s *status) warn(log hclog.Logger, what string) {
	level := hclog.Debug
	if time.Since(s.warnedDown) >= logInterval {
		level, s.warnedDown, s.failureLogged = hclog.Warn, time.Now(), true
	}
	log.Log(level, what, "error", hclog.Quote(s.row.LastError))
}

func (s *status) add(log hclog.Logger, c counts) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.row.Forwarded, s.row.Dead, s.row.Looped = s.row.Forwarded+c.forwarded, s.row.Dead+c.dead, s.row.Looped+c.looped
	if c.lastDead == nil {
		return
	}
	if s.setLastError(c.lastDead); time.Since(s.warnedDead) >= logInterval {
		s.warnedDead = time.Now()
		log.Warn("a message could not cross the bridge", "error", hclog.Quote(s.row.LastError), "so_far", s.row.Dead)
	}
}
