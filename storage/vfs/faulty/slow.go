package faulty

import (
	"time"

	"github.com/quoratemq/quorate/storage/vfs"
)

// SyncTimeVariable holds, in a node's environment, the duration for a Slow disk.
const SyncTimeVariable = Variable + "_SYNC_TIME"

// Slow is a disk on which every sync is real and takes at least SyncTime.
// Unlike a Disk it keeps no journal, so it adds no work to a measurement.
type Slow struct {
	vfs.FS
	SyncTime time.Duration
}

// Create implements vfs.FS.
func (s Slow) Create(path string) (vfs.File, error) { return s.wrap(s.FS.Create(path)) }

// Open implements vfs.FS.
func (s Slow) Open(path string) (vfs.File, error) { return s.wrap(s.FS.Open(path)) }

// SyncDir implements vfs.FS.
func (s Slow) SyncDir(dir string) error {
	defer s.pad(time.Now())
	return s.FS.SyncDir(dir)
}

func (s Slow) wrap(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return slowFile{File: f, disk: s}, nil
}

func (s Slow) pad(began time.Time) { time.Sleep(s.SyncTime - time.Since(began)) }

type slowFile struct {
	vfs.File
	disk Slow
}

func (f slowFile) Sync() error {
	defer f.disk.pad(time.Now())
	return f.File.Sync()
}
