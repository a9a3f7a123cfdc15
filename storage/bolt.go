package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/hashicorp/go-hclog"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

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
	if errors.Is(err, bolterrors.ErrTimeout) {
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

// boltDB is a database that is open for writing.
//
// bbolt commits by overwriting the older of two meta pages, and falls back to the other
// if one is bad. That is right after a power cut in a commit, and loses a confirmed
// transaction after damage. To tell the two apart, a synced watermark beside the
// database names the last confirmed transaction for as long as it is open.
type boltDB struct {
	*raftboltdb.BoltStore
	pages     boltChecker
	watermark *watermark
	confirmed uint64 // the transaction that the watermark names
	failed    bool   // a commit may be half done
}

const boltWatermarkSuffix = ".watermark"

// openBolt opens a database for writing once verify has accepted it read-only,
// because opening it for writing already changes it.
func openBolt(path string, logger hclog.Logger, verify func(*raftboltdb.BoltStore) error) (*boltDB, error) {
	if err := verifyBolt(path, verify); err != nil {
		return nil, err
	}
	file, err := vfs.OS.Open(path)
	if err != nil {
		return nil, err
	}
	db := &boltDB{pages: boltChecker{path: path, file: file}, confirmed: readWatermark(vfs.OS, path+boltWatermarkSuffix, boltWatermarkID)}
	if _, torn, _ := db.pages.newestMeta(); torn != nil {
		logger.Warn("dropping a transaction that a crash tore before it was confirmed", "file", path)
	}
	if db.watermark, err = openWatermark(vfs.OS, path+boltWatermarkSuffix); err != nil {
		closeQuietly(file)
		return nil, err
	}
	// A killed process can leave its last transaction unsynced, or the watermark behind it.
	err = db.commit(func() error { return errors.Join(file.Sync(), vfs.OS.SyncDir(filepath.Dir(path))) })
	if err == nil {
		err = db.commit(func() (err error) {
			db.BoltStore, err = newBolt(path, false)
			return err
		})
	}
	if err != nil {
		return nil, errors.Join(err, db.close())
	}
	return db, nil
}

// commit runs a function that makes at most one transaction. Calls must not overlap.
func (db *boltDB) commit(transaction func() error) (err error) {
	defer func() { db.failed = db.failed || err != nil }()
	if err := transaction(); err != nil {
		return err
	}
	meta, _, err := db.pages.newestMeta()
	if err != nil {
		return err
	}
	if meta.transaction() == db.confirmed {
		return db.watermark.file.Sync() // nothing to record, and a rewrite could garble the watermark while a torn page needs it
	}
	db.confirmed = meta.transaction()
	return db.watermark.set(boltWatermarkID, db.confirmed)
}

// close removes the watermark, since no page can be torn in a database that was closed.
func (db *boltDB) close() (err error) {
	if db.BoltStore != nil {
		err = db.Close()
	}
	closeQuietly(db.pages.file)
	closeQuietly(db.watermark.file)
	if err != nil || db.failed {
		return err
	}
	return vfs.OS.Remove(db.pages.path + boltWatermarkSuffix)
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
