package session

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// ConnectionLimit counts a node's clients, of all protocols, against its limit. Its
// methods are safe for concurrent use.
type ConnectionLimit struct {
	limit int
	log   hclog.Logger

	mu     sync.Mutex
	taken  int
	warned time.Time
}

// NewConnectionLimit returns limit free seats, or any number if that is 0.
func NewConnectionLimit(limit int, log hclog.Logger) *ConnectionLimit {
	return &ConnectionLimit{limit: limit, log: log}
}

// Take takes a seat, to be given up with Leave. Unless forced, it reports false at the limit.
func (s *ConnectionLimit) Take(force bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.atLimit() && !force {
		return false
	}
	if s.taken++; s.taken == s.limit && time.Since(s.warned) > time.Minute {
		s.warned = time.Now()
		s.log.Warn("at the limit of connections; further clients are sent on", "limit", s.limit)
	}
	return true
}

// Leave gives a seat up.
func (s *ConnectionLimit) Leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken--
}

// Full reports whether the node is at its limit.
func (s *ConnectionLimit) Full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.atLimit()
}

// Limit returns the number of seats.
func (s *ConnectionLimit) Limit() int { return s.limit }

func (s *ConnectionLimit) atLimit() bool { return s.limit > 0 && s.taken >= s.limit }
