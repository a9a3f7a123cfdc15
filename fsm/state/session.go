package state

import (
	"maps"
	"slices"
)

// SessionID names one node's session with the partition. Leaders pick it at random.
type SessionID uint64

// session is one node's numbered sequence of commands. It owns the connections of that node's clients.
type session struct {
	id          SessionID
	node        string
	applied     uint64
	results     []KeptResult
	connections map[uint64]*connection // by handle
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

func (cl *Clients) openSession(id SessionID, node string) {
	for other, sess := range sorted(cl.sessions) {
		if sess.node == node || other == id {
			cl.endSession(other)
		}
	}
	cl.sessions[id] = newSession(id, node)
}

func newSession(id SessionID, node string) *session {
	return &session{id: id, node: node, connections: map[uint64]*connection{}}
}

func (cl *Clients) endSession(id SessionID) {
	sess := cl.sessions[id]
	if sess == nil {
		return
	}
	for _, conn := range sorted(sess.connections) {
		cl.disconnect(conn)
	}
	delete(cl.sessions, id)
	cl.env.observer.SessionEnded(id)
}

// Sessions returns the open sessions.
func (cl *Clients) Sessions() []SessionID { return slices.Sorted(maps.Keys(cl.sessions)) }

// Progress returns how far a session's commands are applied and the results that are kept.
func (cl *Clients) Progress(id SessionID) (applied uint64, kept []KeptResult, ok bool) {
	sess := cl.sessions[id]
	if sess == nil {
		return 0, nil, false
	}
	return sess.applied, slices.Clone(sess.results), true
}
