package storage

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/quoratemq/quorate/storage/vfs"
)

// LockDir creates the directory if needed and locks it without waiting. If it
// is locked already, the error matches ErrLocked and names the holder. The lock ends with Close or with the
// process. Its file stays: removing it would let two processes lock different files of one name.
func LockDir(path string) (io.Closer, error) {
	if err := makeDir(vfs.OS, path); err != nil {
		return nil, fmt.Errorf("create data directory: %w", err)
	}
	f, err := os.OpenFile(filepath.Join(path, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock data directory: %w", err)
	}
	held, err := lock(path, f, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	// The pid only improves a message, so a full disk must not stop the start.
	_, _ = f.WriteAt(fmt.Appendf(nil, "%-10d\n", os.Getpid()), 0)
	return held, nil
}

// LockDirForReading keeps a node from starting in an existing directory, and changes nothing in it.
// If one runs there, the error matches ErrLocked.
func LockDirForReading(path string) (io.Closer, error) {
	f, err := os.Open(filepath.Join(path, "lock"))
	if errors.Is(err, os.ErrNotExist) {
		f, err = os.Open(path) // a copy may lack the file; there is then nobody to keep out
	}
	if err != nil {
		return nil, err
	}
	return lock(path, f, unix.LOCK_SH)
}

func lock(path string, f *os.File, how int) (io.Closer, error) {
	err := unix.Flock(int(f.Fd()), how|unix.LOCK_NB)
	if err == nil {
		return f, nil
	}
	holder, pid := "unknown", 0
	if _, err := fmt.Fscan(f, &pid); err == nil {
		holder = strconv.Itoa(pid)
	}
	_ = f.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("data directory %s is %w (pid %s)", path, ErrLocked, holder)
	}
	return nil, fmt.Errorf("lock data directory %s: %w", path, err)
}
