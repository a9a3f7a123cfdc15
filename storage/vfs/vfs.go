// Package vfs is the interface between storage and the disk. It has two
// implementations: OS, and Mem, which can fail, stall and lose power.
//
// The contract is the weakest that real file systems give. Nothing written to a
// file is durable before File.Sync, and no creation, rename or removal is
// durable before SyncDir on its directory. A crash keeps any subset of the
// rest, but a rename within one directory is atomic. It may also garble the whole
// of any Block that an unsynced change touches, synced bytes included. Other blocks stay intact.
package vfs

import (
	"io"
	"slices"
)

// Block is the unit in which disks are written.
const Block = 4 << 10

// BlockEnd rounds an offset up to a multiple of Block.
func BlockEnd(offset int64) int64 { return (offset + Block - 1) / Block * Block }

// FS is a file system. It is safe for concurrent use, and its errors match
// fs.ErrNotExist and fs.ErrExist where those apply.
type FS interface {
	// Create opens a file for reading and writing, emptying it if it exists.
	Create(path string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	// Rename moves a file or directory, replacing a file at the new path.
	Rename(from, to string) error
	// Remove deletes a file or a whole directory. A missing path is no error.
	Remove(path string) error
	// Mkdir creates one directory.
	Mkdir(path string) error
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]Entry, error)
	// SyncDir makes a directory's entries durable.
	SyncDir(dir string) error
	// Free returns how many more bytes the disk that holds dir can take.
	Free(dir string) (int64, error)
	// Native reports whether paths name files of the operating system, so that
	// a library which bypasses this interface finds them.
	Native() bool
}

// Entry is a name in a directory.
type Entry struct {
	Name  string
	IsDir bool
}

// File is an open file. ReadAt may overlap any call, Close included; the other
// calls must not overlap each other.
type File interface {
	io.ReaderAt
	io.Closer
	// Write stores the parts back to back, starting at offset.
	Write(offset int64, parts ...[]byte) error
	// Append is Write followed by so many zeros, for a log whose appends are each synced and
	// seldom read back. It is fastest if it starts and ends on a Block.
	Append(offset int64, padding int, parts ...[]byte) error
	// Reserve hints that a range will be written. It may extend the file with zeros.
	Reserve(offset, length int64)
	Truncate(size int64) error
	Size() (int64, error)
	// Sync makes the file's bytes and size durable.
	Sync() error
}

var zeros [64 * Block]byte

// Padded returns parts followed by so many zeros, for Write.
func Padded(parts [][]byte, padding int) [][]byte {
	for parts = slices.Clip(parts); padding > 0; padding -= len(zeros) {
		parts = append(parts, zeros[:min(padding, len(zeros))])
	}
	return parts
}
