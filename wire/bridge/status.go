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

// counts is what became of one batch's messages.
type counts struct {
	forwarded, dead, looped uint64
	lastDead                error
}

func (c *counts) noteDead(p *parcel) {
	c.dead, c.lastDead = c.dead+1, fmt.Errorf("dead-lettered %.128s: %w", p.id, p.fault)
}

// status is a bridge's row in listings.
type status struct {
	mu                     sync.Mutex
	row                    api.Bridge
	warnedDown, warnedDead time.Time
	owesRecovery           bool // the log's last word is that it failed
}

func (s *status) document() api.Bridge {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.row
}

// describe shows another spec of the same bridge, and keeps the counts.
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
	if s.owesRecovery {
		log.Info("the bridge is running again")
	}
	if s.owesRecovery = false; s.row.State != api.BridgeStopping {
		s.row.State = api.BridgeRunning
	}
}

// watch shows the bridge as stalled if the batch that it has in hand takes too long. done ends the watch.
func (s *status) watch(log hclog.Logger) (done func()) {
	finished := false
	timer := time.AfterFunc(stallTime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if finished {
			return
		}
		if s.note(errStalled); s.row.State == api.BridgeRunning {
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

func (s *status) note(err error) {
	text := fmt.Sprintf("%.1024s", strings.ReplaceAll(err.Error(), "\n", "; "))
	s.row.LastError, s.row.LastErrorAt = text, time.Now().UTC().Truncate(time.Millisecond)
}

func (s *status) failed(log hclog.Logger, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note(err)
	if s.row.Failures++; s.row.State != api.BridgeStopping {
		s.row.State = api.BridgeRetrying
	}
	s.warn(log, "the bridge failed, and keeps trying")
}

func (s *status) warn(log hclog.Logger, what string) {
	level := hclog.Debug
	if time.Since(s.warnedDown) >= logInterval {
		level, s.warnedDown, s.owesRecovery = hclog.Warn, time.Now(), true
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
	if s.note(c.lastDead); time.Since(s.warnedDead) >= logInterval {
		s.warnedDead = time.Now()
		log.Warn("a message could not cross the bridge", "error", hclog.Quote(s.row.LastError), "so_far", s.row.Dead)
	}
}
