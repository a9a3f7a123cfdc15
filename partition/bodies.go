package partition

import (
	"errors"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/storage"
)

// body says where a stored message is in the log. Only a large message has more than one part.
type body struct {
	first state.Ref
	rest  []state.Ref
}

func bodyOf(s *state.State, r state.Record) body {
	return body{first: r.Body, rest: s.Bodies.Parts(r)}
}

// bodyStore reads stored messages, which are read-only. It needs no lock. An error matches
// storage.ErrBodyGone if the message was consumed meanwhile; any other error stops the replica.
type bodyStore struct {
	store *storage.Replica
	stop  func(error)
}

func (s bodyStore) read(b body) ([]byte, error) {
	data, err := s.readPart(b.first)
	if err != nil || len(b.rest) == 0 {
		return data, err
	}
	data = append(make([]byte, 0, len(data)+b.restSize()), data...)
	for _, ref := range b.rest {
		part, err := s.readPart(ref)
		if err != nil {
			return nil, err
		}
		data = append(data, part...)
	}
	return data, nil
}

func (b body) restSize() (size int) {
	for _, ref := range b.rest {
		size += int(ref.Length)
	}
	return size
}

func (s bodyStore) readPart(ref state.Ref) ([]byte, error) {
	return s.checked(s.store.ReadBody(storage.Ref(ref)))
}

// matches decodes a message's first part into m, and tests it. It reports false if the message has gone.
// What cannot be decoded is treated as a message without headers, so that it can still be listed and purged.
func (s bodyStore) matches(first state.Ref, filter *selector.Selector, m *message.Message) (bool, error) {
	data, err := s.readPart(first)
	if errors.Is(err, storage.ErrBodyGone) {
		return false, nil
	}
	if err == nil && m.Decode(data) != nil {
		*m = message.Message{BodyKind: message.BytesBody, Body: data}
	}
	return err == nil && filter.Matches(m), err
}

func (s bodyStore) checked(data []byte, err error) ([]byte, error) {
	if err != nil && !errors.Is(err, storage.ErrBodyGone) {
		s.stop(err)
	}
	return data, err
}
