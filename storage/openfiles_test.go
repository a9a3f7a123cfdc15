package storage

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/storage/vfs"
)

func TestFewFilesStayOpenAndAllCanBeRead(t *testing.T) {
	const limit, count, readers = 4, 30, 3
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Error(err)
		}
	}
	pool, dir := &filePool{limit: limit}, t.TempDir()
	fs, files := pooledFS{vfs.OS, pool}, make([]vfs.File, count)
	for i := range files {
		f, err := fs.Create(filepath.Join(dir, fileName(kindSegment, uint64(i))))
		if err != nil {
			t.Fatal(err)
		}
		if check(f.Write(0, []byte{byte(i)})); i > 0 {
			check(f.Sync())
		}
		if files[i] = f; pool.open.Len() > limit {
			t.Fatalf("%d files are open", pool.open.Len())
		}
	}
	unsynced := files[0].(*pooledFile).file

	var reading sync.WaitGroup
	for range readers {
		reading.Go(func() {
			for range 1000 {
				i, got := rand.IntN(count), []byte{0}
				if _, err := files[i].ReadAt(got, 0); err != nil || int(got[0]) != i {
					t.Errorf("file %d has %v: %v", i, got, err)
				}
			}
		})
	}
	if reading.Wait(); pool.open.Len() > limit || unsynced == nil || files[0].(*pooledFile).file != unsynced {
		t.Errorf("%d files are open, or one was closed before its sync", pool.open.Len())
	}

	for _, f := range files[2:] {
		_, err := f.Size()
		check(errors.Join(err, f.Sync()))
	}
	check(os.Remove(files[1].(*pooledFile).path))
	if _, err := files[1].Size(); !errors.Is(err, ErrCorrupt) {
		t.Errorf("a missing file gave %v", err)
	}
	for _, f := range files {
		check(f.Close())
	}
	if _, err := files[2].Size(); !errors.Is(err, os.ErrClosed) || pool.open.Len() > 0 {
		t.Errorf("a closed file gave %v, and %d are open", err, pool.open.Len())
	}
}
