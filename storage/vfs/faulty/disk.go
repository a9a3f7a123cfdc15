// Package faulty puts real files on a disk that can fill up, stall and lose
// power. Only a build with the tag "faults" links it into a node.
//
// Before each change to a file, a Disk notes in a journal what the change
// replaces, and a sync empties that journal. So however the process ends,
// CutPower can take back exactly what was never synced. Directories, and files
// that bypass vfs.FS, keep all their changes.
package faulty

import (
	"os"
	"sync"
	"syscall"

	"github.com/quoratemq/quorate/storage/vfs"
)

// Condition is a disk's fault. The zero value means none.
type Condition string

// The conditions.
const (
	// Low reports lowBytes free, and takes every write.
	Low Condition = "low"
	// Full reports nothing free, and refuses every write.
	Full Condition = "full"
	// Stalled keeps writes and syncs waiting.
	Stalled Condition = "stalled"
)

// lowBytes is below the default reserve, and above the floor at which a replica takes no entries.
const lowBytes = 64 << 20

// Disk is a vfs.FS over the operating system's.
type Disk struct {
	vfs.FS
	journals string

	mu        sync.Mutex
	changed   sync.Cond
	condition Condition
}

// New returns a healthy disk. The directory for its journals must exist, on the file system of the files.
func New(base vfs.FS, journals string) *Disk {
	d := &Disk{FS: base, journals: journals}
	d.changed.L = &d.mu
	return d
}

// Set changes the disk's condition.
func (d *Disk) Set(c Condition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.condition = c
	d.changed.Broadcast()
}

// await waits out a stall.
func (d *Disk) await() Condition {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.condition == Stalled {
		d.changed.Wait()
	}
	return d.condition
}

func (d *Disk) admit(op vfs.Op, path string) error {
	if d.await() == Full {
		return &os.PathError{Op: string(op), Path: path, Err: syscall.ENOSPC}
	}
	return nil
}

// Free implements vfs.FS.
func (d *Disk) Free(dir string) (int64, error) {
	d.mu.Lock()
	condition := d.condition
	d.mu.Unlock()
	switch condition {
	case Low:
		return lowBytes, nil
	case Full:
		return 0, nil
	}
	return d.FS.Free(dir)
}

// Create implements vfs.FS. Emptying an existing file counts as durable at once.
func (d *Disk) Create(path string) (vfs.File, error) {
	if err := d.admit(vfs.OpCreate, path); err != nil {
		return nil, err
	}
	return d.wrap(path, d.FS.Create, os.O_TRUNC)
}

// Open implements vfs.FS.
func (d *Disk) Open(path string) (vfs.File, error) { return d.wrap(path, d.FS.Open, 0) }

func (d *Disk) wrap(path string, open func(string) (vfs.File, error), journalFlags int) (vfs.File, error) {
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	j, err := openJournal(d.journals, path, journalFlags)
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return &file{File: f, disk: d, path: path, journal: j}, nil
}

type file struct {
	vfs.File
	disk    *Disk
	path    string
	journal journal
}

func (f *file) Write(offset int64, parts ...[]byte) error {
	if err := f.beforeWrite(offset, 0, parts); err != nil {
		return err
	}
	return f.File.Write(offset, parts...)
}

func (f *file) Append(offset int64, padding int, parts ...[]byte) error {
	if err := f.beforeWrite(offset, padding, parts); err != nil {
		return err
	}
	return f.File.Append(offset, padding, parts...)
}

func (f *file) beforeWrite(offset int64, padding int, parts [][]byte) error {
	if err := f.disk.admit(vfs.OpWrite, f.path); err != nil {
		return err
	}
	end := offset + int64(padding)
	for _, part := range parts {
		end += int64(len(part))
	}
	return f.journal.note(f.File, offset, end)
}

func (f *file) Reserve(offset, length int64) {
	if f.disk.await() != Full && f.journal.note(f.File, offset+length, offset+length) == nil {
		f.File.Reserve(offset, length)
	}
}

func (f *file) Truncate(size int64) error {
	f.disk.await()
	old, err := f.Size()
	if err == nil {
		err = f.journal.note(f.File, size, max(size, old))
	}
	if err != nil {
		return err
	}
	return f.File.Truncate(size)
}

func (f *file) Sync() error {
	f.disk.await()
	if err := f.File.Sync(); err != nil {
		return err
	}
	return f.journal.Truncate(0)
}

func (f *file) Close() error {
	_ = f.journal.Close() // it is never synced, so closing has nothing to report
	return f.File.Close()
}
