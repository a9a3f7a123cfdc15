package storage

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/storage/vfs"
)

// resum repairs the checksums of a file's frames, so that mutations reach the parsers behind them.
func resum(p []byte) []byte {
	p = bytes.Clone(p)
	if len(p) < headerSize {
		return p
	}
	salt := le.Uint64(p[20:])
	le.PutUint32(p[28:], checksum(0, p[:28]))
	for rest := p[headerSize:]; len(rest) >= frameHeaderSize; {
		if bytes.HasPrefix(rest, []byte(magic)) && len(rest) >= headerSize {
			rest = rest[headerSize:]
			continue
		}
		if offset := int64(len(p) - len(rest)); rest[frameHeaderSize-1] == 0 { // padding
			rest = rest[min(vfs.BlockEnd(offset+1)-offset, int64(len(rest))):]
			continue
		}
		size := frameSize(rest)
		if size > int64(len(rest)) {
			break
		}
		finishFrame(rest[:size], salt, nil)
		rest = rest[size:]
	}
	return p
}

// FuzzReplicaFile replaces one file of a sound replica, which must then be refused or readable.
func FuzzReplicaFile(f *testing.F) {
	current := vfs.NewMem()
	must(f, buildSample(f, current, testDir).Close())
	type target struct {
		disk *vfs.Mem
		path string
	}
	var targets []target
	for _, disk := range []*vfs.Mem{format1InMemory(f), current} {
		files := readDir(f, disk, testDir)
		for _, path := range slices.Sorted(maps.Keys(files)) {
			f.Add(uint8(len(targets)), files[path])
			targets = append(targets, target{disk, path})
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, content []byte) {
		allocation.Bound(t, 8*allocation.Usual)
		chosen := targets[int(which)%len(targets)]
		copied := chosen.disk.Crash(nil)
		overwrite(t, copied, chosen.path, resum(content))
		r, err := OpenReplica(testDir, smallOptions(copied))
		if err != nil {
			return
		}
		first, last := r.store.view.Load().bounds()
		var got raft.Log
		for index := first; first != 0 && index <= last; index++ {
			if err := r.Log.GetLog(index, &got); err != nil {
				wantError(t, err, ErrCorrupt)
			}
		}
		if _, err := wireSnapshot(r.Snapshots); err != nil && !errors.Is(err, ErrBodyGone) {
			wantError(t, err, ErrCorrupt)
		}
		must(t, r.Close())
	})
}

// FuzzSnapshotStream checks that whatever a sink accepts can be restored and sent on after a restart.
func FuzzSnapshotStream(f *testing.F) {
	for _, live := range [][]Ref{{{3, 0, 20}, {3, 50, 20}, {7, 0, 20}}, nil} {
		stream, _ := split(f, leaderSnapshot(f, 9, 1, live...))
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		allocation.Bound(t, 8*allocation.Usual)
		stream = resum(stream)
		want, stateErr := stateOf(stream)
		disk := vfs.NewMem()
		r := openSmall(t, disk)
		fillAtOnce(t, r.Log, 1, 9, 1, 200)
		if writeToSink(t, r.Snapshots, 9, 1, stream) != nil {
			return
		}
		sent, err := wireSnapshot(openSmall(t, disk.Crash(nil)).Snapshots)
		if errors.Is(err, ErrBodyGone) {
			err = nil // a ref may reach beyond the end of its entry
		}
		must(t, errors.Join(err, stateErr))
		if got, err := stateOf(sent); got != want || err != nil {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

// FuzzPayloads checks that whatever a parser accepts survives a round trip.
func FuzzPayloads(f *testing.F) {
	f.Add(manifest{role: roleReplica, first: 3, segments: []manifestFile{{id: 1, first: 2}}}.encode())
	encodeMeta := func(m raft.SnapshotMeta) []byte { return codec.Append(nil, codeMeta(&m)) }
	parseMeta := func(p []byte) (m raft.SnapshotMeta, ok bool) {
		d := codec.NewReader(p)
		d.Fields(codeMeta(&m))
		return m, d.Finish() == nil
	}
	f.Add(encodeMeta(raft.SnapshotMeta{Version: 1, Index: 4, Configuration: testServers}))
	f.Add([]byte{1, 2, 0, 1, 3, 1, 'a', 'b'})
	f.Fuzz(func(t *testing.T, p []byte) {
		allocation.Bound(t, allocation.Usual)
		roundTrip(t, p, parseManifest, manifest.encode)
		roundTrip(t, p, parseMeta, encodeMeta)
		roundTrip(t, p, parseEntry, func(r record) []byte { return append(r.appendEntryHead(nil), r.data...) })
		roundTrip(t, p, parseBody, func(r record) []byte { return append(r.append(nil), r.data...) })
	})
}

func roundTrip[T any](t *testing.T, p []byte, parse func([]byte) (T, bool), encode func(T) []byte) {
	if value, ok := parse(p); ok {
		if again, ok := parse(encode(value)); !ok || !reflect.DeepEqual(value, again) {
			t.Fatalf("%+v became %+v", value, again)
		}
	}
}

func FuzzBoltFile(f *testing.F) {
	sound, err := os.ReadFile("testdata/v1/metadata/log.db")
	must(f, err)
	f.Add(uint32(2*4096+10), []byte{0xff})
	f.Fuzz(func(t *testing.T, offset uint32, patch []byte) {
		allocation.Bound(t, allocation.Usual)
		disk, content := vfs.NewMem(), bytes.Clone(sound)
		copy(content[int(offset)%len(content):], patch)
		overwrite(t, disk, "/log.db", content)
		if err := checkBoltFile(disk, "/log.db"); err != nil {
			wantError(t, err, ErrCorrupt)
		}
	})
}
