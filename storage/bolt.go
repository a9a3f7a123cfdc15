package storage

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/quoratemq/quorate/storage/vfs"
)

const boltLockTimeout = time.Second

func newBolt(path string, readOnly bool) (*raftboltdb.BoltStore, error) {
	db, err := raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		MsgpackUseNewTimeFormat: true,
		BoltOptions: &bbolt.Options{
			Timeout: boltLockTimeout, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType, ReadOnly: readOnly,
		},
	})
	if errors.Is(err, bbolt.ErrTimeout) {
		return nil, fmt.Errorf("%s is %w", path, ErrLocked)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return db, nil
}

// createBolt makes a database in a directory that has no manifest yet, replacing
// what an interrupted attempt left.
func createBolt(path string, fill func(*raftboltdb.BoltStore) error) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	db, err := newBolt(path, false)
	if err != nil {
		return err
	}
	if fill != nil {
		err = fill(db)
	}
	return errors.Join(err, db.Close())
}

// openBolt opens a database for writing once verify has accepted it read-only,
// because opening it for writing already changes it.
func openBolt(path string, verify func(*raftboltdb.BoltStore) error) (*raftboltdb.BoltStore, error) {
	if err := verifyBolt(path, verify); err != nil {
		return nil, err
	}
	return newBolt(path, false)
}

func verifyBolt(path string, verify func(*raftboltdb.BoltStore) error) error {
	if err := checkBoltFile(vfs.ReadOnly, path); err != nil {
		return err
	}
	db, err := newBolt(path, true)
	if err != nil {
		return err
	}
	return errors.Join(guardBolt(path, func() error { return verify(db) }), db.Close())
}

// guardBolt turns the panics and faults with which bbolt meets a damaged page into an error.
func guardBolt(path string, read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = corrupt(path, 0, fmt.Sprint(cause))
		}
	}()
	return read()
}
