package openmq

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	maxProducers = 65536
	// maxReplyProducers bounds those for temporary destinations, most of which get one message.
	maxReplyProducers = 1024

	// A producer's ID has its session's prefix in the high bits, and a serial number in the low bits.
	producerSerialBits = 40
	maxSessionPrefix   = 1<<(63-producerSerialBits) - 1
)

// sessions finds a connection's sessions and producers by their IDs. It is safe for concurrent use.
//
// The producers are a cache. The Java client's createProducer(null) adds one for every destination that it
// sends to and removes none, so any limit would stop an application that answers requests, for ever. An evicted producer is made
// again at its next send: the message names the destination, and the producer's ID names the session.
type sessions struct {
	mu             sync.Mutex
	byID, byPrefix map[int64]*openSession
	producers      map[int64]*session.Sender
	replyProducers fifo.Queue[int64] // the latest for temporary destinations
	lastSerial     int64
}

type openSession struct {
	*session.Session
	prefix  int64
	evicted bool // some of its producers have left the cache
}

func newSessions() *sessions {
	return &sessions{byID: map[int64]*openSession{}, byPrefix: map[int64]*openSession{}, producers: map[int64]*session.Sender{}}
}

func (all *sessions) add(s *session.Session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	open := &openSession{Session: s}
	for open.prefix == 0 || all.byPrefix[open.prefix] != nil {
		open.prefix = session.NewConnectionID() & maxSessionPrefix // random, so that an ID from an earlier connection names nothing here
	}
	all.byID[s.ID()], all.byPrefix[open.prefix] = open, open
}

func (all *sessions) find(id int64) (*openSession, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s := all.byID[id]; s != nil {
		return s, nil
	}
	return nil, session.UnknownID("session", id)
}

func (all *sessions) close(ctx context.Context, id int64) error {
	s, err := all.find(id)
	if err != nil {
		return err
	}
	all.mu.Lock()
	delete(all.byID, s.ID())
	delete(all.byPrefix, s.prefix)
	maps.DeleteFunc(all.producers, func(id int64, _ *session.Sender) bool { return id>>producerSerialBits == s.prefix })
	all.mu.Unlock()
	return s.Close(ctx)
}

func (all *sessions) newProducer(ctx context.Context, sessionID int64, d message.Destination) (int64, error) {
	s, err := all.find(sessionID)
	if err != nil {
		return 0, err
	}
	sender, err := s.NewSender(ctx, d)
	if err != nil {
		return 0, err
	}
	return all.addProducer(s, d, sender), nil
}

func (all *sessions) addProducer(s *openSession, d message.Destination, sender *session.Sender) (id int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.lastSerial = (all.lastSerial + 1) % (1 << producerSerialBits)
	id = s.prefix<<producerSerialBits | all.lastSerial
	all.cache(id, d, sender)
	return id
}

// producer returns nil if the ID names none. d is for one that was evicted.
func (all *sessions) producer(id int64, d message.Destination) *session.Sender {
	all.mu.Lock()
	defer all.mu.Unlock()
	if sender := all.producers[id]; sender != nil {
		return sender
	}
	if s := all.byPrefix[id>>producerSerialBits]; s != nil && s.evicted {
		all.cache(id, d, s.LazySender(d))
	}
	return all.producers[id]
}

func (all *sessions) removeProducer(id int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.uncache(id, false)
}

func (all *sessions) cache(id int64, d message.Destination, sender *session.Sender) {
	if d.Temporary() {
		if all.replyProducers.Len() >= maxReplyProducers {
			all.uncache(all.replyProducers.Pop(), true)
		}
		all.replyProducers.Push(id)
	}
	if len(all.producers) >= maxProducers {
		for _, old := range slices.Sorted(maps.Keys(all.producers))[:maxProducers/8] {
			all.uncache(old, true)
		}
	}
	all.producers[id] = sender
}

func (all *sessions) uncache(id int64, evicted bool) {
	if sender := all.producers[id]; sender != nil {
		sender.Close()
		delete(all.producers, id)
		if s := all.byPrefix[id>>producerSerialBits]; s != nil && evicted {
			s.evicted = true
		}
	}
}
