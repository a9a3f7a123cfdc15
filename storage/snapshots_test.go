package storage

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/storage/vfs"
)

func TestDiskFollowsLiveBodies(t *testing.T) {
	disk := vfs.NewMem()
	r := openSmall(t, disk)
	var live []Ref
	for from := uint64(1); from < 2000; from += 50 {
		fill(t, r.Log, from, from+49, 1, 1000)
		live = append(live, Ref{from, 100, 20})
		takeSnapshot(t, r.Snapshots, from+49, 1, "", live...)
		must(t, errors.Join(r.Log.DeleteRange(0, from+47), r.Reclaim()))
		if files, size := diskUse(t, disk, ""); files > 20 || int64(size) > (maxSpares+3)*r.store.SegmentBytes {
			t.Fatalf("%d files take %d bytes for %d small bodies", files, size, len(live))
		}
	}
	must(t, r.Close())
	r = openSmall(t, disk)
	for _, ref := range live {
		wantBody(t, r, ref, 1)
	}
	wantBody(t, r, Ref{1, 105, 5}, 1)
	for _, ref := range []Ref{{2, 0, 1}, {1, 99, 2}, {1, 119, 2}} {
		_, err := r.ReadBody(ref)
		wantError(t, err, ErrBodyGone)
	}
	takeSnapshot(t, r.Snapshots, 2000, 1, "")
	must(t, r.Reclaim())
	if packs, _ := diskUse(t, disk, ".pack"); packs != 0 {
		t.Errorf("%d packs outlive their bodies", packs)
	}
}

func TestSpaceIsFreedInTheBackgroundOnceReadersClose(t *testing.T) {
	r, err := OpenReplica(testDir, Options{FS: vfs.NewMem(), SegmentBytes: 4 << 10})
	must(t, err)
	defer func() { must(t, r.Close()) }()
	ref := Ref{1, 0, 10}
	fill(t, r.Log, 1, 30, 1, 1000)
	takeSnapshot(t, r.Snapshots, 20, 1, "", ref)
	list, _ := r.Snapshots.List()
	_, reader, err := r.Snapshots.Open(list[0].ID)
	must(t, err)
	takeSnapshot(t, r.Snapshots, 30, 1, "")
	must(t, errors.Join(r.Log.DeleteRange(1, 30), r.Reclaim()))
	wantBody(t, r, ref, 1)

	must(t, errors.Join(reader.Close(), reader.Close()))
	wait.For(t, "the body to be freed", func() bool {
		_, err = r.ReadBody(ref)
		return err != nil
	})
	wantError(t, err, ErrBodyGone)
}

func TestOpenAndRestoreReadNoBodies(t *testing.T) {
	disk := vfs.NewMem()
	r := openSmall(t, disk)
	fill(t, r.Log, 1, 40, 1, 1000)
	state := strings.Repeat("state", chunkSize/2)
	takeSnapshot(t, r.Snapshots, 40, 1, state, Ref{1, 0, 1000}, Ref{9, 0, 1000}, Ref{1, 0, 1000})
	must(t, errors.Join(r.Log.DeleteRange(1, 40), r.Close()))
	reads := map[string]int{}
	disk.SetHook(func(op vfs.Op, path string) error {
		if op == vfs.OpRead && strings.HasSuffix(path, ".seg") {
			if reads[path]++; reads[path] > 2 {
				return errors.New("read more than the header and the index")
			}
		}
		return nil
	})
	r = openSmall(t, disk)
	list, _ := r.Snapshots.List()
	meta, reader, err := r.Snapshots.Open(list[0].ID)
	must(t, err)
	restored, err := SnapshotState(reader)
	must(t, err)
	got, err := io.ReadAll(restored)
	if must(t, errors.Join(err, reader.Close())); string(got) != state {
		t.Error("the state differs")
	}
	if meta.Index != 40 || meta.Term != 1 || meta.ConfigurationIndex != 1 || !reflect.DeepEqual(meta.Configuration, testServers) {
		t.Errorf("got %+v", meta)
	}
	disk.SetHook(nil)
	stream, err := wireSnapshot(r.Snapshots)
	must(t, err)
	if _, size := r.Snapshots.Newest(); int64(len(stream))-size < 1900 || int64(len(stream))-size > 2100 {
		t.Errorf("%d bytes on disk and %d on the wire, with 2000 of bodies", size, len(stream))
	}
}

func TestSinkCloseAndCancel(t *testing.T) {
	disk := vfs.NewMem()
	r := openSmall(t, disk)
	sink := newSink(t, r.Snapshots, 5, 1)
	must(t, errors.Join(WriteSnapshot(sink, nil, writing("kept")), sink.Close(), sink.Close(), sink.Cancel()))

	sink = newSink(t, r.Snapshots, 9, 1)
	snapshot, _ := split(t, leaderSnapshot(t, 9, 1))
	_, err := sink.Write(snapshot)
	if must(t, errors.Join(err, sink.Cancel())); sink.Close() == nil {
		t.Error("a cancelled snapshot was closed")
	}
	sink = newSink(t, r.Snapshots, 9, 1)
	must(t, WriteSnapshot(sink, []Ref{{7, 0, 1}}, writing("lists an entry that is not stored")))
	wantError(t, sink.Close(), ErrBodyGone)

	snapshots, _ := diskUse(t, disk, ".snap")
	packs, _ := diskUse(t, disk, ".pack")
	if index, _ := r.Snapshots.Newest(); index != 5 || snapshots != 1 || packs != 0 {
		t.Errorf("newest is %d, with %d snapshots and %d packs on disk", index, snapshots, packs)
	}
}

func TestLocalSnapshotOvertakenByAnInstall(t *testing.T) {
	r := openSmall(t, vfs.NewMem())
	fill(t, r.Log, 1, 10, 1, 200)
	local := newSink(t, r.Snapshots, 5, 1)
	must(t, WriteSnapshot(local, []Ref{{2, 0, 9}}, writing("local")))
	install(t, r.Snapshots, 20, 2, leaderSnapshot(t, 20, 2, Ref{8, 0, 9}))
	wantError(t, local.Close(), ErrSuperseded)
	if index, _ := r.Snapshots.Newest(); index != 20 {
		t.Errorf("newest is %d", index)
	}
	wantBody(t, r, Ref{8, 0, 9}, 2) // not the stale entry that is still in the log
}

func TestInstallOfAnOlderSnapshotIsRefused(t *testing.T) {
	disk := vfs.NewMem()
	r := openSmall(t, disk)
	old, kept := Ref{2, 0, 50}, Ref{25, 0, 50}
	fill(t, r.Log, 1, 35, 1, 200)
	takeSnapshot(t, r.Snapshots, 30, 1, "local", kept)
	wantError(t, receive(t, r.Snapshots, 10, 1, leaderSnapshot(t, 10, 1, old)), ErrSuperseded)
	must(t, errors.Join(r.Log.DeleteRange(1, 35), r.Reclaim()))
	wantBody(t, r, kept, 1)
	_, err := r.ReadBody(old)
	wantError(t, err, ErrBodyGone)

	restarted := openSmall(t, disk.Crash(nil))
	if index, _ := restarted.Snapshots.Newest(); index != 30 {
		t.Errorf("restarted from %d", index)
	}
	wantBody(t, restarted, kept, 1)
}

func TestDamagedStreamIsRefused(t *testing.T) {
	r := openSmall(t, vfs.NewMem())
	stream, bodies := split(t, leaderSnapshot(t, 9, 1, Ref{3, 0, 20}, Ref{3, 50, 20}, Ref{7, 0, 20}))
	for offset := range bodies {
		for _, damaged := range [][]byte{flipped(bodies, offset), bodies[:offset]} {
			wantError(t, r.Snapshots.ReceiveBodies(9, bytes.NewReader(damaged)), ErrCorrupt)
		}
	}
	must(t, r.Snapshots.ReceiveBodies(9, bytes.NewReader(bodies)))
	for offset := range stream {
		for _, damaged := range [][]byte{flipped(stream, offset), stream[:offset]} {
			if state, err := stateOf(damaged); err == nil && state != "leader" {
				t.Fatalf("damage at %d gave state %q", offset, state)
			}
			sink := newSink(t, r.Snapshots, 9, 1)
			_, _ = sink.Write(damaged)
			if sink.Close() == nil {
				t.Fatalf("damage at %d was accepted", offset)
			}
		}
	}
	wantError(t, writeToSink(t, r.Snapshots, 9, 1, slices.Concat(stream, bodies[headerSize:])), ErrCorrupt)
	must(t, writeToSink(t, r.Snapshots, 9, 1, stream))
}

func TestFullDiskDuringCompactionLosesNothing(t *testing.T) {
	disk := vfs.NewMem()
	r := openSmall(t, disk)
	fill(t, r.Log, 1, 30, 1, 1000)
	takeSnapshot(t, r.Snapshots, 30, 1, "", Ref{1, 0, 10})
	must(t, r.Log.DeleteRange(1, 29))
	disk.SetHook(func(op vfs.Op, path string) error {
		if op == vfs.OpWrite && strings.HasSuffix(path, ".pack") {
			return syscall.ENOSPC
		}
		return nil
	})
	wantError(t, r.Reclaim(), syscall.ENOSPC)
	wantBody(t, r, Ref{1, 0, 10}, 1)
	fill(t, r.Log, 31, 31, 1, 10)
	disk.SetHook(nil)
	must(t, r.Reclaim())
	if packs, _ := diskUse(t, disk, ".pack"); packs != 1 {
		t.Errorf("%d packs after the retry", packs)
	}
}
