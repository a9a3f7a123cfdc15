package storage

import (
	"errors"
	"fmt"
	iofs "io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/storage/vfs"
)

func TestLockDir(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	lock, err := LockDir(dir)
	must(t, err)
	_, err = LockDir(dir)
	if wantError(t, err, ErrLocked); !strings.Contains(err.Error(), fmt.Sprintf("(pid %d)", os.Getpid())) {
		t.Errorf("got %q", err)
	}
	must(t, lock.Close())
	lock, err = LockDir(dir)
	must(t, err)
	must(t, lock.Close())
}

// atEachCut calls check with many outcomes of a power cut before each change to the disk.
func atEachCut(disk *vfs.Mem, check func(*vfs.Mem)) {
	random := rand.New(rand.NewPCG(1, 1))
	disk.SetHook(func(vfs.Op, string) error {
		for range 20 {
			check(disk.CrashGarbling(random))
		}
		return nil
	})
}

func TestWriteFileIsAtomicAndDurable(t *testing.T) {
	disk := vfs.NewMem()
	_, err := ReadFile(disk, "/id")
	wantError(t, err, iofs.ErrNotExist)
	must(t, WriteFile(disk, "/id", []byte("old")))
	atEachCut(disk, func(left *vfs.Mem) {
		if got, err := ReadFile(left, "/id"); string(got) != "old" && string(got) != "new" {
			t.Fatalf("got %q, %v", got, err)
		}
	})
	must(t, WriteFile(disk, "/id", []byte("new")))
	if got, err := ReadFile(disk.Crash(nil), "/id"); string(got) != "new" {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestPublishDirIsAtomicAndDurable(t *testing.T) {
	disk := vfs.NewMem()
	published := func(left *vfs.Mem) bool {
		if _, err := left.List("/a/group"); err != nil {
			return false
		}
		if files := readDir(t, left, "/a/group/inner"); string(files["/a/group/inner/file"]) != "content" {
			t.Fatalf("published %q", files)
		}
		return true
	}
	atEachCut(disk, func(left *vfs.Mem) { published(left) })
	build := func(dir string) error {
		must(t, disk.Mkdir(dir+"/inner"))
		f, err := disk.Create(dir + "/inner/file")
		must(t, err)
		return errors.Join(f.Write(0, []byte("content")), f.Close())
	}
	refusal := errors.New("refused")
	wantError(t, PublishDir(disk, "/a/group", func(dir string) error { return errors.Join(build(dir), refusal) }), refusal)
	if must(t, PublishDir(disk, "/a/group", build)); !published(disk.Crash(nil)) {
		t.Error("the directory is not durable")
	}
	wantError(t, PublishDir(disk, "/a/group", build), iofs.ErrExist)
}
