package storage

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/storage/vfs"
)

const (
	stableName = "stable.db"
	// Raft's keys for the two halves of a vote.
	keyVoteTerm      = "LastVoteTerm"
	keyVoteCandidate = "LastVoteCand"
)

// stableKey is the only key in the database. Keeping all values under one
// checksum makes a vote atomic, and keeps a damaged key from passing as unset.
var stableKey = []byte("state")

// Stable holds a group's term and vote. It is safe for concurrent use.
//
// Raft saves a vote in two calls, the term and then the candidate. A crash
// between them would credit the new term's vote to the previous candidate, so
// Stable holds the term back and saves it with the candidate.
type Stable struct {
	save    func(encoded []byte) error
	release func() error

	mu       sync.Mutex
	values   map[string][]byte // as on disk
	voteTerm []byte            // held back
	err      error
}

var _ raft.StableStore = (*Stable)(nil)

func createStable(fs vfs.FS, dir string) error {
	path, empty := filepath.Join(dir, stableName), encodeStable(nil)
	if !fs.Native() {
		return WriteFile(fs, path, empty)
	}
	return createBolt(path, func(db *raftboltdb.BoltStore) error { return db.Set(stableKey, empty) })
}

func openStable(st *store) (*Stable, error) {
	fs, path, s := st.FS, filepath.Join(st.dir, stableName), &Stable{}
	if !fs.Native() {
		s.save = func(encoded []byte) error { return WriteFile(fs, path, encoded) }
		s.release = func() error { return nil }
		encoded, err := ReadFile(fs, path)
		if err == nil {
			s.values, err = parseStable(path, encoded)
		}
		return s, required(path, err)
	}
	db, err := openBolt(path, st.Logger, func(db *raftboltdb.BoltStore) (err error) {
		s.values, err = readStable(path, db)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.save = func(encoded []byte) error {
		return db.commit(func() error { return db.Set(stableKey, encoded) })
	}
	s.release = db.close
	return s, nil
}

func readStable(path string, db *raftboltdb.BoltStore) (map[string][]byte, error) {
	encoded, err := db.Get(stableKey)
	if err != nil {
		return nil, corrupt(path, 0, "the term and vote are missing")
	}
	return parseStable(path, encoded)
}

func encodeStable(values map[string][]byte) []byte {
	var p []byte
	for _, key := range slices.Sorted(maps.Keys(values)) {
		p = codec.AppendBytes(codec.AppendString(p, key), values[key])
	}
	return appendFrame(header{kind: kindSmall, version: firstVersion}.append(nil), framePayload, p)
}

func parseStable(path string, p []byte) (map[string][]byte, error) {
	if _, err := parseHeader(path, p, kindSmall); err != nil {
		return nil, err
	}
	f, ok := parseFrame(p[headerSize:], 0)
	if !ok {
		return nil, corrupt(path, 0, "checksum mismatch in the term and vote")
	}
	values := map[string][]byte{}
	for d := codec.NewReader(f.payload()); d.Len() > 0; {
		key := d.Text()
		if values[key] = d.Bytes(); d.Err() != nil {
			return nil, corrupt(path, 0, "malformed term and vote")
		}
	}
	return values, nil
}

// Set durably stores a value, without touching the disk if nothing changes. After
// an error, which matches ErrFailed, the next open finds the old or the new value.
func (s *Stable) Set(key, value []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	value = append([]byte{}, value...)
	if string(key) == keyVoteTerm {
		s.voteTerm = value
		return nil
	}
	next := maps.Clone(s.values)
	next[string(key)] = value
	if string(key) == keyVoteCandidate && s.voteTerm != nil {
		next[keyVoteTerm], s.voteTerm = s.voteTerm, nil
	}
	if maps.EqualFunc(next, s.values, bytes.Equal) {
		return nil
	}
	if err := s.save(encodeStable(next)); err != nil {
		s.err = fmt.Errorf("%w: %w", ErrFailed, err)
		return s.err
	}
	s.values = next
	return nil
}

// Get returns the durable value, or nil if the key has none.
func (s *Stable) Get(key []byte) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Clone(s.values[string(key)]), nil
}

// SetUint64 is Set for a number.
func (s *Stable) SetUint64(key []byte, value uint64) error {
	return s.Set(key, le.AppendUint64(nil, value))
}

// GetUint64 returns the durable number, or 0 if the key has none.
func (s *Stable) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil || value == nil {
		return 0, err
	}
	if len(value) != 8 {
		return 0, fmt.Errorf("the value of %q is not a number", key)
	}
	return le.Uint64(value), nil
}

func (s *Stable) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = ErrClosed
	return s.release()
}
