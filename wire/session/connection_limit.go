package session

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// ConnectionLimit counts a node's clients, of all protocols, against its limit. Its
// methods are safe for concurrent use.
type ConnectionLimit struct {
	log hclog.Logger

	mu             sync.Mutex
	limit, ceiling int // 0 means none
	taken          int
	warned         time.Time
}

// NewConnectionLimit admits limit clients, or any number if that is 0.
func NewConnectionLimit(limit int, log hclog.Logger) *ConnectionLimit {
	return &ConnectionLimit{limit: limit, log: log}
}

// Set changes the limit, and sets a ceiling above it that holds even for forced clients.
func (s *ConnectionLimit) Set(limit, ceiling int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit, s.ceiling = limit, ceiling
}

// Take counts a client, until Leave. It reports false at the limit or, if forced, at the ceiling.
func (s *ConnectionLimit) Take(force bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.atLimit() && !force || s.ceiling > 0 && s.taken >= s.ceiling {
		return false
	}
	if s.taken++; s.taken == s.limit && time.Since(s.warned) > time.Minute {
		s.warned = time.Now()
		s.log.Warn("at the limit of connections; further clients are sent on", "limit", s.limit)
	}
	return true
}

// Leave undoes Take.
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

// Limit returns how many clients are admitted.
func (s *ConnectionLimit) Limit() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limit
}

func (s *ConnectionLimit) atLimit() bool { return s.limit > 0 && s.taken >= s.limit }
