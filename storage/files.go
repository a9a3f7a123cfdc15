package storage

import (
	"errors"
	"fmt"
	iofs "io/fs"
	"path/filepath"

	"github.com/quoratemq/quorate/storage/vfs"
)

const (
	tempSuffix   = ".tmp"
	maxSmallFile = 64 << 20
)

// WriteFile replaces the file at path, atomically and durably, with a versioned and checksummed copy of payload (at
// most 64 MiB). After an error the file holds the old or the new payload. Calls for one path must not overlap.
//
// The file keeps its format version, since its layout is the same in all. So a node that has been started by a new
// release, but has stored nothing else yet, can still go back to the old one.
func WriteFile(fs vfs.FS, path string, payload []byte) error {
	return writeFile(fs, path, versionOf(fs, path), payload)
}

// versionOf returns a small file's version, or zero if it cannot be read.
func versionOf(fs vfs.FS, path string) uint32 {
	h, _ := headerOf(fs, path, kindSmall)
	return h.version
}

func headerOf(fs vfs.FS, path string, kind fileKind) (header, error) {
	f, err := fs.Open(path)
	if err != nil {
		return header{}, err
	}
	defer closeQuietly(f)
	p, err := readAt(path, f, 0, headerSize)
	if err != nil {
		return header{}, err
	}
	return parseHeader(path, p, kind)
}

func writeFile(fs vfs.FS, path string, version uint32, payload []byte) error {
	if len(payload) > maxSmallFile {
		return fmt.Errorf("write %s: %d bytes exceed the limit of %d", path, len(payload), maxSmallFile)
	}
	f, err := fs.Create(path + tempSuffix)
	if err != nil {
		return err
	}
	err = f.Write(0, appendFrame(header{kind: kindSmall, version: version}.append(nil), framePayload, payload))
	if err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, fs.Remove(path+tempSuffix))
	}
	if err := fs.Rename(path+tempSuffix, path); err != nil {
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}

// ReadFile returns the payload that WriteFile stored. Its errors match
// fs.ErrNotExist, ErrCorrupt or ErrNewerFormat where those apply.
func ReadFile(fs vfs.FS, path string) ([]byte, error) {
	f, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer closeQuietly(f)
	if _, err := readHeader(path, f, kindSmall, 0); err != nil {
		return nil, err
	}
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	if size > headerSize+frameHeaderSize+maxSmallFile {
		return nil, corrupt(path, headerSize, "the file is too long")
	}
	p, err := readAt(path, f, headerSize, size-headerSize)
	if err != nil {
		return nil, err
	}
	content, ok := parseFrame(p, 0)
	if !ok || content.kind() != framePayload || len(content) != len(p) {
		return nil, corrupt(path, headerSize, "checksum mismatch")
	}
	return content.payload(), nil
}

// PublishDir makes dir appear complete or not at all. build fills a temporary
// directory and must close what it opens there. If dir exists, build is not
// called and the error matches fs.ErrExist. Missing parents are created.
func PublishDir(fs vfs.FS, dir string, build func(tmpDir string) error) error {
	dir = filepath.Clean(dir)
	if _, err := fs.List(dir); err == nil {
		return &iofs.PathError{Op: "publish", Path: dir, Err: iofs.ErrExist}
	} else if !errors.Is(err, iofs.ErrNotExist) {
		return err
	}
	tmp := dir + tempSuffix
	if err := fs.Remove(tmp); err != nil {
		return err
	}
	if err := makeDir(fs, tmp); err != nil {
		return err
	}
	err := build(tmp)
	if err == nil {
		err = syncTree(fs, tmp)
	}
	if err == nil {
		err = fs.Rename(tmp, dir)
	}
	if err != nil {
		return errors.Join(err, fs.Remove(tmp))
	}
	return fs.SyncDir(filepath.Dir(dir))
}

// makeDir durably creates dir and its missing parents.
func makeDir(fs vfs.FS, dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	err := fs.Mkdir(dir)
	if errors.Is(err, iofs.ErrNotExist) && parent != dir {
		if err := makeDir(fs, parent); err != nil {
			return err
		}
		err = fs.Mkdir(dir)
	}
	if err != nil && !errors.Is(err, iofs.ErrExist) {
		return err
	}
	// The parent is synced even if dir existed: its creator may have been killed before it could sync. But a directory
	// that an operator made may be in a parent that we may not open.
	syncErr := fs.SyncDir(parent)
	if err != nil && errors.Is(syncErr, iofs.ErrPermission) {
		return nil
	}
	return syncErr
}

func syncTree(fs vfs.FS, dir string) error {
	entries, err := fs.List(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		sync := syncFile
		if e.IsDir {
			sync = syncTree
		}
		if err := sync(fs, filepath.Join(dir, e.Name)); err != nil {
			return err
		}
	}
	return fs.SyncDir(dir)
}

func syncFile(fs vfs.FS, path string) error {
	f, err := fs.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// openRequired opens a file whose absence is damage.
func openRequired(fs vfs.FS, path string) (vfs.File, error) {
	f, err := fs.Open(path)
	return f, required(path, err)
}

// required reports a missing file as damage.
func required(path string, err error) error {
	if errors.Is(err, iofs.ErrNotExist) {
		return corrupt(path, 0, "the file is missing")
	}
	return err
}

// closeQuietly closes a file that is synced, unchanged or about to be discarded.
func closeQuietly(f vfs.File) { _ = f.Close() }

// fileWriter buffers the sequential writing of a new file.
type fileWriter struct {
	file    vfs.File
	buffer  []byte
	written int64
	synced  int64
}

const (
	writeBufferSize = 256 << 10
	// syncEvery keeps a large file's dirty pages from piling up, since flushing
	// them at once would stall the log's own syncs.
	syncEvery = 8 << 20
)

func (w *fileWriter) size() int64 { return w.written + int64(len(w.buffer)) }

func (w *fileWriter) write(p []byte) error {
	if len(w.buffer)+len(p) <= writeBufferSize {
		w.buffer = append(w.buffer, p...)
		return nil
	}
	if err := w.flush(p); err != nil || w.written-w.synced < syncEvery {
		return err
	}
	return w.sync()
}

func (w *fileWriter) flush(tail []byte) error {
	err := w.file.Write(w.written, w.buffer, tail)
	w.written, w.buffer = w.size()+int64(len(tail)), w.buffer[:0]
	return err
}

func (w *fileWriter) sync() error {
	if err := w.flush(nil); err != nil {
		return err
	}
	w.synced = w.written
	return w.file.Sync()
}
