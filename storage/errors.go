package storage

import (
	"errors"
	"fmt"
)

var (
	// ErrCorrupt means that data which had been synced is damaged or missing.
	// The error is a *CorruptError.
	ErrCorrupt = errors.New("stored data is damaged")
	// ErrNewerFormat means that a later release wrote the data. It is left untouched.
	ErrNewerFormat = errors.New("written by a newer version of Quorate")
	// ErrLocked means that another process uses the directory.
	ErrLocked = errors.New("in use by another process")
	// ErrBodyGone means that the bytes a Ref names are not, or no longer, stored.
	ErrBodyGone = errors.New("message body is no longer stored")
	// ErrFailed means that a write or sync failed, so the state of the disk is
	// unknown. Reads still work; writes fail until the store is opened again.
	ErrFailed = errors.New("storage stopped after a failed write")
	// ErrSuperseded means that a snapshot was dropped because one that was
	// installed meanwhile is newer. Nothing is wrong.
	ErrSuperseded = errors.New("snapshot superseded by a newer one")
	// ErrClosed means that the store has been closed.
	ErrClosed = errors.New("storage is closed")
)

// CorruptError says where stored data is damaged. It matches ErrCorrupt.
type CorruptError struct {
	Path   string
	Offset int64
	Reason string
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%s is damaged at offset %d: %s", e.Path, e.Offset, e.Reason)
}

// Unwrap returns ErrCorrupt.
func (*CorruptError) Unwrap() error { return ErrCorrupt }

func corrupt(path string, offset int64, reason string) error {
	return &CorruptError{Path: path, Offset: offset, Reason: reason}
}
