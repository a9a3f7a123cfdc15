package storage

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/storage/vfs"
)

// format1InMemory returns a disk with the replica of testdata/v1, whose active segment ends inside a block.
func format1InMemory(t failer) *vfs.Mem {
	disk := vfs.NewMem()
	must(t, makeDir(disk, testDir))
	for path, content := range readDir(t, vfs.ReadOnly, "testdata/v1/replica") {
		if filepath.Base(path) == stableName { // in memory it is a small file
			content = appendFrame(header{kind: kindSmall, version: firstVersion}.append(nil), framePayload, encodeStable(map[string][]byte{"CurrentTerm": le.AppendUint64(nil, 2)}))
		}
		overwrite(t, disk, filepath.Join(testDir, filepath.Base(path)), content)
	}
	return disk
}

func holdsSamples(disk vfs.FS, first, last uint64) error {
	r, err := OpenReplica(testDir, smallOptions(disk))
	if err != nil {
		return err
	}
	var got raft.Log
	for index := first; index <= last; index++ {
		if err := r.Log.GetLog(index, &got); err != nil || !sameEntry(&got, sampleEntry(index)) {
			return errors.Join(fmt.Errorf("entry %d of %d is lost", index, last), err)
		}
	}
	return nil
}

// Each case makes its change, and more appends, after a run of small appends that could share a block.
func TestGarbledBlockLosesNoConfirmedEntry(t *testing.T) {
	type rig struct {
		*Replica
		disk        *vfs.Mem
		first, last uint64 // the confirmed entries
	}
	open := func(t *testing.T, r *rig) {
		var err error
		r.Replica, err = OpenReplica(testDir, Options{FS: r.disk, SegmentBytes: 32 << 10, manualReclaim: true})
		must(t, err)
	}
	grow := func(t *testing.T, r *rig, count int) {
		for range count {
			must(t, r.Log.StoreLog(sampleEntry(r.last+1)))
			r.last++
		}
	}
	for name, change := range map[string]func(*testing.T, *rig){
		"append": func(*testing.T, *rig) {},
		"stop":   func(t *testing.T, r *rig) { must(t, r.Close()); open(t, r) },
		"kill":   open,
		"truncate": func(t *testing.T, r *rig) {
			r.last -= 2
			must(t, r.Log.DeleteRange(r.last+1, r.last+2))
		},
		"reuse a segment": func(t *testing.T, r *rig) {
			grow(t, r, 10)
			takeSnapshot(t, r.Snapshots, r.last, 2, "state", sampleRefs[2])
			r.first = r.last
			must(t, errors.Join(r.Log.DeleteRange(1, r.last-1), r.Reclaim()))
		},
	} {
		for _, old := range []bool{false, true} {
			t.Run(name+map[bool]string{true: " after format 1"}[old], func(t *testing.T) {
				r, random := &rig{disk: format1InMemory(t), first: 19, last: 29}, rand.New(rand.NewPCG(1, 0))
				if !old {
					r.disk = vfs.NewMem()
					open(t, r)
					r.last = 18
					grow(t, r, 11)
				}
				r.disk.SetHook(func(op vfs.Op, path string) error {
					for i := 0; i < 4 && op == vfs.OpSync && !t.Failed(); i++ {
						if err := holdsSamples(r.disk.CrashGarbling(random), r.first, r.last); err != nil {
							t.Errorf("after a cut before the sync of %s: %v", path, err)
						}
					}
					return nil
				})
				if old {
					open(t, r)
				}
				change(t, r)
				grow(t, r, 10)
				must(t, r.Close())
			})
		}
	}
}

func TestCutTailIsLogged(t *testing.T) {
	for name, c := range map[string]struct {
		confirmed uint64
		torn      []byte
		want      string
	}{
		"noise":        {3, []byte("noise"), "[WARN]"},
		"zeros":        {3, make([]byte, 5), "[INFO]"},
		"first append": {0, []byte("noise"), "[WARN]"},
		"nothing":      {3, nil, ""},
	} {
		disk := vfs.NewMem()
		r, err := OpenReplica(testDir, Options{FS: disk, manualReclaim: true})
		must(t, err)
		fill(t, r.Log, 1, c.confirmed+1, 1, 100)
		active := r.store.view.Load().active()
		start, _ := active.extent(int(c.confirmed), 0)
		must(t, errors.Join(r.Close(), disk.Remove(filepath.Join(testDir, watermarkName))))
		kept := readDir(t, disk, testDir)[active.path][:start-frameHeaderSize-batchPayloadSize]
		overwrite(t, disk, active.path, append(kept, c.torn...))

		var log bytes.Buffer
		r, err = OpenReplica(testDir, Options{FS: disk, manualReclaim: true, Logger: hclog.New(&hclog.LoggerOptions{Output: &log})})
		must(t, err)
		wantBounds(t, r.Log, min(1, c.confirmed), c.confirmed)
		if got := log.String(); !strings.Contains(got, c.want) || strings.Contains(got, active.path) != (c.want != "") {
			t.Errorf("%s: want %q and the file's name in the log, got %q", name, c.want, got)
		}
	}
}

// bbolt commits by overwriting the older of two meta pages.
func TestGarbledBoltMetaPageLosesNothing(t *testing.T) {
	for _, name := range []string{stableName, metadataLogName} {
		// The meta pages take turns, and the first also gives the page size.
		for writes := range uint64(3) {
			dir := t.TempDir()
			m, err := OpenMetadata(dir, Options{})
			must(t, err)
			write := func(n uint64) {
				must(t, errors.Join(m.Log.StoreLog(entry(n, 1, 100)), m.Stable.SetUint64([]byte("CurrentTerm"), n)))
			}
			for n := range writes {
				write(n + 1)
			}
			before := readDir(t, vfs.OS, dir)
			write(writes + 1)
			path := filepath.Join(dir, name)
			after, size := readDir(t, vfs.OS, dir)[path], os.Getpagesize()
			must(t, m.Close())
			written := 0
			if bytes.Equal(before[path][:size], after[:size]) {
				written = 1
			}
			reopen := func(content []byte, garbled int) (*Metadata, error) {
				for path, content := range before {
					must(t, os.WriteFile(path, content, 0o600))
				}
				content = bytes.Clone(content)
				copy(content[garbled*size:], bytes.Repeat([]byte{0xa5}, size))
				must(t, os.WriteFile(path, content, 0o600))
				return OpenMetadata(dir, Options{})
			}

			_, err = reopen(before[path], 1-written) // damage to a confirmed transaction
			wantError(t, err, ErrCorrupt)

			m, err = reopen(after, written)
			must(t, err)
			wantBounds(t, m.Log, min(1, writes), writes)
			if term, _ := m.Stable.GetUint64([]byte("CurrentTerm")); term != writes {
				t.Errorf("the term is %d after a cut in %s, want %d", term, name, writes)
			}
			must(t, m.Close())
			m, err = OpenMetadata(dir, Options{})
			must(t, err)
			must(t, m.Close())
		}
	}
}
