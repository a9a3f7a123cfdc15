package faulty

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/quoratemq/quorate/storage/vfs"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T) (*Disk, vfs.File, string) {
	d, path := New(vfs.OS, t.TempDir()), filepath.Join(t.TempDir(), "file")
	f, err := d.Create(path)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return d, f, path
}

func TestPowerCutTakesBackWhatNoProcessSynced(t *testing.T) {
	d, f, path := create(t)
	must(t, f.Write(0, []byte("synced "), []byte("bytes")), f.Sync(), f.Write(7, []byte("words, and more")), f.Truncate(3), d.Rename(path, path+"2"))

	later, err := New(vfs.OS, d.journals).Open(path + "2")
	must(t, err)
	later.Reserve(0, 4096)
	must(t, later.Write(1, []byte("later")), later.Close())

	lost, err := CutPower(d.journals, nil, nil)
	must(t, err)
	if got, _ := os.ReadFile(path + "2"); string(got) != "synced bytes" || lost == 0 {
		t.Errorf("%d bytes were taken back, which leaves %q", lost, got)
	}
	if lost, _ := CutPower(d.journals, nil, nil); lost != 0 {
		t.Errorf("a second cut took %d bytes", lost)
	}
}

func TestPowerCutTearsWritesAndSparesSyncedBytes(t *testing.T) {
	d, f, path := create(t)
	synced, unsynced := bytes.Repeat([]byte("s"), 700), bytes.Repeat([]byte("u"), 8*sectorSize)
	must(t, f.Write(0, synced), f.Sync())
	torn := false
	for seed := range uint64(20) {
		must(t, f.Write(700, unsynced))
		_, err := CutPower(d.journals, rand.New(rand.NewPCG(seed, 0)), nil)
		must(t, err)
		got, _ := os.ReadFile(path)
		if !bytes.HasPrefix(got, synced) {
			t.Fatalf("seed %d damaged synced bytes", seed)
		}
		kept := bytes.Count(got, []byte("u"))
		torn = torn || 0 < kept && kept < len(unsynced)
		must(t, f.Truncate(700), f.Sync())
	}
	if !torn {
		t.Error("no write was torn")
	}
}

func TestPowerCutGarblesSyncedBytesInTheBlockBeingWritten(t *testing.T) {
	d, f, path := create(t)
	synced := bytes.Repeat([]byte("s"), vfs.Block+700)
	garbled := false
	for seed := range uint64(20) {
		must(t, f.Write(0, synced), f.Sync(), f.Append(int64(len(synced)), 0, []byte("unsynced")))
		random := rand.New(rand.NewPCG(seed, 0))
		_, err := CutPower(d.journals, random, random)
		must(t, err)
		got, _ := os.ReadFile(path)
		if !bytes.HasPrefix(got, synced[:vfs.Block]) {
			t.Fatalf("seed %d damaged a block that was not being written", seed)
		}
		garbled = garbled || !bytes.HasPrefix(got, synced)
	}
	if !garbled {
		t.Error("no block was garbled")
	}
}

func TestFullDiskRefusesAndStalledDiskWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, f, _ := create(t)
		d.Set(Full)
		if free, _ := d.Free("."); free != 0 || !errors.Is(f.Write(0, []byte("x")), syscall.ENOSPC) {
			t.Errorf("a full disk has %d bytes free, or takes a write", free)
		}
		d.Set(Stalled)
		done := make(chan error, 1)
		go func() { done <- f.Sync() }()
		if synctest.Wait(); len(done) > 0 {
			t.Error("a stalled disk synced")
		}
		d.Set("")
		must(t, <-done)
	})
}
