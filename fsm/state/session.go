package state

import "slices"

// SessionID names one node's session with the partition. Leaders pick it at random.
type SessionID uint64

// session is a node's ordered channel of commands, and owns what its clients hold.
type session struct {
	id          SessionID
	node        string
	applied     uint64
	results     []KeptResult
	connections map[uint64]*connection // by handle
	consumers   map[uint64]*consumer
}

// KeptResult is a result that its node may not have yet.
type KeptResult struct {
	Sequence uint64
	Result   Result
}

func (sess *session) record(result Result) {
	sess.applied++
	if !result.Plain() {
		sess.results = append(sess.results, KeptResult{Sequence: sess.applied, Result: result})
	}
}

func (sess *session) confirm(sequence uint64) {
	for len(sess.results) > 0 && sess.results[0].Sequence <= sequence {
		sess.results = sess.results[1:]
	}
}

func (s *State) openSession(id SessionID, node string) {
	for other, sess := range sorted(s.sessions) {
		if sess.node == node || other == id {
			s.endSession(other)
		}
	}
	s.sessions[id] = newSession(id, node)
}

func newSession(id SessionID, node string) *session {
	return &session{id: id, node: node, connections: map[uint64]*connection{}, consumers: map[uint64]*consumer{}}
}

func (s *State) endSession(id SessionID) {
	sess := s.sessions[id]
	if sess == nil {
		return
	}
	for _, conn := range sorted(sess.connections) {
		s.disconnect(conn)
	}
	delete(s.sessions, id)
	s.observer.SessionEnded(id)
}

// Sessions returns the open sessions.
func (x *Clients) Sessions() []SessionID {
	s := (*State)(x)
	ids := make([]SessionID, 0, len(s.sessions))
	for id := range sorted(s.sessions) {
		ids = append(ids, id)
	}
	return ids
}

// Progress returns how far a session's commands are applied and the results that are kept.
func (x *Clients) Progress(id SessionID) (applied uint64, kept []KeptResult, ok bool) {
	s := (*State)(x)
	sess := s.sessions[id]
	if sess == nil {
		return 0, nil, false
	}
	return sess.applied, slices.Clone(sess.results), true
}
