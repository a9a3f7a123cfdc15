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
func (s *status) describe(spec *spec, state string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := spec.document()
	s.row.Routes, s.row.ExactlyOnce, s.row.State = d.Routes, d.ExactlyOnce, state
	s.warnedDown = time.Time{}
}

func (s *status) running(log hclog.Logger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owesRecovery {
		log.Info("the bridge is running again")
	}
	s.row.State, s.owesRecovery = api.BridgeRunning, false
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
	if time.Since(s.warnedDown) < logInterval {
		log.Debug("the bridge failed again", "error", hclog.Quote(s.row.LastError))
		return
	}
	s.warnedDown, s.owesRecovery = time.Now(), true
	log.Warn("the bridge failed, and keeps trying", "error", hclog.Quote(s.row.LastError))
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
