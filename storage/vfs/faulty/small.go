package faulty

import (
	"os"
	"path/filepath"
	"sync"

	"github.com/quoratemq/quorate/storage/vfs"
)

// CapacityVariable gives, in a node's environment, the Capacity of a Small disk in bytes.
const CapacityVariable = "QUORATE_DISK_CAPACITY"

// Small reports the free space of a disk that holds nothing but the directories in which it has opened files.
// It refuses no write.
type Small struct {
	vfs.FS
	Capacity int64

	directories sync.Map
}

// Create implements vfs.FS.
func (s *Small) Create(path string) (vfs.File, error) {
	s.directories.Store(filepath.Dir(path), nil)
	return s.FS.Create(path)
}

// Open implements vfs.FS.
func (s *Small) Open(path string) (vfs.File, error) {
	s.directories.Store(filepath.Dir(path), nil)
	return s.FS.Open(path)
}

// Free implements vfs.FS.
func (s *Small) Free(string) (int64, error) {
	free := s.Capacity
	for dir := range s.directories.Range {
		entries, _ := os.ReadDir(dir.(string)) // what has been deleted meanwhile takes no space
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				free -= info.Size()
			}
		}
	}
	return max(free, 0), nil
}
