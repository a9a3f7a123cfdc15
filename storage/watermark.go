package storage

import (
	"errors"
	iofs "io/fs"
	"path/filepath"

	"github.com/quoratemq/quorate/storage/vfs"
)

const watermarkName = "watermark"

// watermark records how far a log is known to have been synced. It is written
// after each sync and left for the kernel to flush, so it may lag or be torn but
// never runs ahead. Without it, damage to the last append or a shortened file
// would look like a torn write. It has a file of its own, so garbling it harms nothing else.
type watermark struct {
	file   vfs.File
	buffer [headerSize]byte
	parts  [1][]byte
}

// readWatermark returns the position recorded for a file ID, or 0 if there is none.
func readWatermark(fs vfs.FS, path string, fileID uint64) uint64 {
	h, err := headerOf(fs, path, kindWatermark)
	if err != nil || h.id != fileID {
		return 0
	}
	return h.salt
}

func (s *store) watermarkPath() string { return filepath.Join(s.dir, watermarkName) }

// syncedBytes returns how far the active segment is known to have been synced.
func (s *store) syncedBytes(f *dataFile) int64 {
	return int64(readWatermark(s.FS, s.watermarkPath(), f.id))
}

func openWatermark(fs vfs.FS, path string) (*watermark, error) {
	f, err := fs.Open(path)
	if errors.Is(err, iofs.ErrNotExist) {
		f, err = fs.Create(path)
	}
	if err != nil {
		return nil, err
	}
	return &watermark{file: f}, nil
}

func (w *watermark) write(fileID, position uint64) error {
	w.parts[0] = header{kind: kindWatermark, version: firstVersion, id: fileID, salt: position}.append(w.buffer[:0])
	return w.file.Write(0, w.parts[:]...)
}

// raise cannot fail: a watermark that lags is still true.
func (w *watermark) raise(fileID, position uint64) { _ = w.write(fileID, position) }

// set is durable. It must succeed before the log is shortened.
func (w *watermark) set(fileID, position uint64) error {
	if err := w.write(fileID, position); err != nil {
		return err
	}
	return w.file.Sync()
}

func (w *watermark) close() error { return errors.Join(w.file.Sync(), w.file.Close()) }
