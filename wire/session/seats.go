package session

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Seats counts a node's clients, of all protocols, against its limit. Its
// methods are safe for concurrent use.
type Seats struct {
	limit int
	log   hclog.Logger

	mu     sync.Mutex
	taken  int
	warned time.Time
}

// NewSeats returns limit free seats, or any number if that is 0.
func NewSeats(limit int, log hclog.Logger) *Seats { return &Seats{limit: limit, log: log} }

// Take takes a seat, to be given up with Leave. Unless forced, it reports false at the limit.
func (s *Seats) Take(force bool) bool {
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
func (s *Seats) Leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken--
}

// Full reports whether the node is at its limit.
func (s *Seats) Full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.atLimit()
}

// Limit returns the number of seats.
func (s *Seats) Limit() int { return s.limit }

func (s *Seats) atLimit() bool { return s.limit > 0 && s.taken >= s.limit }
