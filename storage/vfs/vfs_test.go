package vfs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"testing"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func content(t *testing.T, disk FS, path string) []byte {
	t.Helper()
	f, err := disk.Open(path)
	must(t, err)
	p, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<20))
	must(t, err, f.Close())
	return p
}

func TestBothFileSystemsAgree(t *testing.T) {
	for dir, disk := range map[string]FS{t.TempDir() + "/d": OS, "/d": NewMem()} {
		if _, err := disk.Create(dir + "/a"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("creating in a missing directory gave %v", err)
		}
		must(t, disk.Mkdir(dir), disk.Mkdir(dir+"/sub"))
		if err := disk.Mkdir(dir); !errors.Is(err, fs.ErrExist) {
			t.Errorf("a second Mkdir gave %v", err)
		}
		f, err := disk.Create(dir + "/a")
		must(t, err)
		must(t, f.Write(2, []byte("ab"), nil, []byte("cde")), f.Write(9), f.Truncate(6), f.Sync(), f.Close())
		if f.Write(0, []byte("late")) == nil {
			t.Error("a closed file was written")
		}
		must(t, disk.Rename(dir+"/a", dir+"/b"), disk.SyncDir(dir), disk.Remove(dir+"/missing"))
		if got := content(t, disk, dir+"/b"); string(got) != "\x00\x00abcd" {
			t.Errorf("got %q", got)
		}
		if got, err := disk.List(dir); !slices.Equal(got, []Entry{{Name: "b"}, {Name: "sub", IsDir: true}}) {
			t.Errorf("got %v, %v", got, err)
		}
		must(t, disk.Remove(dir))
		if _, err := disk.List(dir); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("listing a removed directory gave %v", err)
		}
	}
}

func TestCrashKeepsWhatWasSyncedAndAnyPartOfTheRest(t *testing.T) {
	disk, synced, unsynced := NewMem(), []byte("synced"), bytes.Repeat([]byte("u"), 4*sectorSize)
	f, err := disk.Create("/file")
	must(t, err)
	must(t, f.Write(0, synced), f.Sync(), disk.SyncDir("/"), f.Write(6, unsynced), disk.Mkdir("/dir"))
	seen := map[string]bool{}
	for seed := range uint64(100) {
		left := disk.Crash(rand.New(rand.NewPCG(seed, 0)))
		switch rest, ok := bytes.CutPrefix(content(t, left, "/file"), synced); {
		case !ok:
			t.Fatal("synced bytes were lost")
		case len(rest) == 0:
			seen["dropped"] = true
		case bytes.Equal(rest, unsynced):
			seen["kept"] = true
		default:
			seen["torn"] = true
		}
		if _, err := left.List("/dir"); err == nil {
			seen["entry kept"] = true
		} else {
			seen["entry dropped"] = true
		}
	}
	if len(seen) != 5 {
		t.Errorf("saw only %v", seen)
	}
}

func TestVolatileKeepsOneCopyWithinItsCapacity(t *testing.T) {
	disk := NewVolatile(8).(*Mem)
	f, err := disk.Create("f")
	if err != nil || f.Write(0, []byte("12345")) != nil || f.Sync() != nil || f.Write(5, []byte("6789")) == nil {
		t.Fatal("it must take five bytes, and not nine")
	}
	if n := disk.find("f"); string(n.data) != "12345" || len(n.syncedData)+len(n.writes) > 0 {
		t.Errorf("the file is %+v", n)
	}
}

func TestCrashGarblesOnlyTheBlocksBeingWritten(t *testing.T) {
	synced := bytes.Repeat([]byte("s"), Block+100)
	for name, c := range map[string]struct {
		change func(File) error
		intact int
	}{
		"append":              {func(f File) error { return f.Write(Block+100, []byte("u")) }, Block},
		"write further on":    {func(f File) error { return f.Write(3*Block, []byte("u")) }, Block},
		"reserve":             {func(f File) error { f.Reserve(2*Block, Block); return nil }, Block},
		"truncate in a block": {func(f File) error { return f.Truncate(Block + 50) }, Block},
		"nothing":             {func(f File) error { return f.Truncate(Block + 100) }, Block + 50},
	} {
		disk := NewMem()
		f, err := disk.Create("/file")
		must(t, err)
		must(t, f.Write(0, synced), f.Sync(), disk.SyncDir("/"), c.change(f))
		intact := Block + 50
		for seed := range uint64(20) {
			left := content(t, disk.CrashGarbling(rand.New(rand.NewPCG(seed, 0))), "/file")
			intact = min(intact, len(left)-len(bytes.TrimLeft(left, "s")))
		}
		if intact != c.intact {
			t.Errorf("%s: the first %d bytes are safe, want %d", name, intact, c.intact)
		}
	}
}
