package faulty

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/storage/vfs"
)

func TestSlowDiskDelaysOnlySyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, dir, start := Slow{FS: vfs.OS, SyncTime: time.Second}, t.TempDir(), time.Now()
		for _, open := range []func(string) (vfs.File, error){d.Create, d.Open} {
			f, err := open(filepath.Join(dir, "file"))
			must(t, err)
			must(t, f.Write(0, []byte("x")), f.Sync(), f.Close())
		}
		must(t, d.SyncDir(dir))
		if took := time.Since(start); took != 3*d.SyncTime {
			t.Errorf("two writes and three syncs took %v", took)
		}
	})
}
