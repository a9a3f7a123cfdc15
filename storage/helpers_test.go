package storage

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/storage/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

const testDir = "/data/replica"

var testServers = raft.Configuration{Servers: []raft.Server{
	{ID: "a", Address: "a"}, {ID: "b", Address: "b", Suffrage: raft.Nonvoter},
}}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantError(t failer, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func smallOptions(fs vfs.FS) Options {
	return Options{FS: fs, SegmentBytes: 3 * vfs.Block, CacheBytes: 2 << 10, manualReclaim: true}
}

func openSmall(t *testing.T, fs vfs.FS) *Replica {
	t.Helper()
	r, err := OpenReplica(testDir, smallOptions(fs))
	must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// entry returns an entry whose content follows from its arguments.
func entry(index, term uint64, size int) *raft.Log {
	l := &raft.Log{Index: index, Term: term, Data: make([]byte, size)}
	random := rand.NewPCG(index, term)
	for i := range l.Data {
		l.Data[i] = byte(random.Uint64())
	}
	if index%3 == 0 {
		l.Type, l.Extensions, l.AppendedAt = raft.LogBarrier, []byte("extension"), time.Unix(1e9, int64(index))
	}
	return l
}

func sameEntry(a, b *raft.Log) bool {
	return a.Index == b.Index && a.Term == b.Term && a.Type == b.Type && a.AppendedAt.Equal(b.AppendedAt) &&
		bytes.Equal(a.Data, b.Data) && bytes.Equal(a.Extensions, b.Extensions)
}

func fill(t failer, log raft.LogStore, from, to, term uint64, size int) {
	t.Helper()
	for i := from; i <= to; i++ {
		must(t, log.StoreLog(entry(i, term, size)))
	}
}

// fillAtOnce stores the entries with one append, so that no padding lies between them.
func fillAtOnce(t failer, log raft.LogStore, from, to, term uint64, size int) {
	t.Helper()
	var logs []*raft.Log
	for i := from; i <= to; i++ {
		logs = append(logs, entry(i, term, size))
	}
	must(t, log.StoreLogs(logs))
}

func wantBounds(t failer, log raft.LogStore, wantFirst, wantLast uint64) {
	t.Helper()
	first, err := log.FirstIndex()
	must(t, err)
	last, err := log.LastIndex()
	must(t, err)
	if first != wantFirst || last != wantLast {
		t.Fatalf("log runs from %d to %d, want %d to %d", first, last, wantFirst, wantLast)
	}
}

func wantBody(t failer, r *Replica, ref Ref, term uint64) {
	t.Helper()
	got, err := r.ReadBody(ref)
	must(t, err)
	if !bytes.Equal(got, entry(ref.Index, term, int(ref.Offset+ref.Length)).Data[ref.Offset:]) {
		t.Fatalf("wrong bytes for %+v", ref)
	}
}

func writing(state string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, state)
		return err
	}
}

func newSink(t failer, s *Snapshots, index, term uint64) raft.SnapshotSink {
	t.Helper()
	sink, err := s.Create(1, index, term, testServers, 1, nil)
	must(t, err)
	return sink
}

func takeSnapshot(t failer, s *Snapshots, index, term uint64, state string, live ...Ref) {
	t.Helper()
	sink := newSink(t, s, index, term)
	must(t, WriteSnapshot(sink, append([]Ref(nil), live...), writing(state)))
	must(t, sink.Close())
}

// wireSnapshot returns the newest snapshot with its bodies.
func wireSnapshot(s *Snapshots) ([]byte, error) {
	list, err := s.List()
	if err != nil || len(list) == 0 {
		return nil, err
	}
	_, reader, err := s.Open(list[0].ID)
	if err != nil {
		return nil, err
	}
	return readWithBodies(reader)
}

// readWithBodies reads and closes a snapshot, and joins its two streams into one, which split takes apart.
func readWithBodies(reader io.ReadCloser) ([]byte, error) {
	opened := reader.(*snapshotReader)
	stream, err := io.ReadAll(opened)
	if err == nil && int64(len(stream)) != opened.snapshot.meta.Size {
		err = errors.New("the stream's length differs from its Size")
	}
	var bodies bytes.Buffer
	err = errors.Join(err, opened.WriteBodies(&bodies, 0), opened.Close())
	bodies.Next(headerSize)
	return append(stream, bodies.Bytes()...), err
}

func stateOf(stream []byte) (string, error) {
	r, err := SnapshotState(bytes.NewReader(stream))
	if err != nil {
		return "", err
	}
	state, err := io.ReadAll(r)
	return string(state), err
}

// split returns the two streams that a leader sends.
func split(t failer, joined []byte) (snapshot, bodies []byte) {
	t.Helper()
	r := bytes.NewReader(joined)
	state, err := SnapshotState(r)
	must(t, err)
	_, err = io.Copy(io.Discard, state)
	must(t, err)
	end := len(joined) - r.Len()
	return joined[:end], slices.Concat(joined[:headerSize], joined[end:])
}

// receive does what a replica that catches up does.
func receive(t failer, s *Snapshots, index, term uint64, joined []byte) error {
	t.Helper()
	snapshot, bodies := split(t, joined)
	must(t, s.ReceiveBodies(index, bytes.NewReader(bodies)))
	return writeToSink(t, s, index, term, snapshot)
}

func writeToSink(t failer, s *Snapshots, index, term uint64, snapshot []byte) error {
	t.Helper()
	sink := newSink(t, s, index, term)
	_, err := sink.Write(snapshot)
	return errors.Join(err, sink.Close())
}

func install(t failer, s *Snapshots, index, term uint64, joined []byte) {
	t.Helper()
	must(t, receive(t, s, index, term, joined))
}

// leaderSnapshot returns the stream of a leader whose entries have 200 bytes and one term.
func leaderSnapshot(t failer, index, term uint64, live ...Ref) []byte {
	t.Helper()
	leader, err := OpenReplica(testDir, smallOptions(vfs.NewMem()))
	must(t, err)
	fillAtOnce(t, leader.Log, 1, index, term, 200)
	takeSnapshot(t, leader.Snapshots, index, term, "leader", live...)
	stream, err := wireSnapshot(leader.Snapshots)
	must(t, errors.Join(err, leader.Close()))
	return stream
}

// readDir returns the content of a directory's files by path.
func readDir(t failer, fs vfs.FS, dir string) map[string][]byte {
	t.Helper()
	entries, err := fs.List(dir)
	must(t, err)
	files := map[string][]byte{}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name)
		f, err := fs.Open(path)
		must(t, err)
		size, err := f.Size()
		must(t, err)
		files[path], err = readAt(path, f, 0, size)
		must(t, errors.Join(err, f.Close()))
	}
	return files
}

func overwrite(t failer, fs vfs.FS, path string, content []byte) {
	t.Helper()
	f, err := fs.Create(path)
	must(t, err)
	must(t, errors.Join(f.Write(0, content), f.Sync(), f.Close(), fs.SyncDir(filepath.Dir(path))))
}

func diskUse(t failer, fs vfs.FS, suffix string) (files, size int) {
	t.Helper()
	for path, content := range readDir(t, fs, testDir) {
		if strings.HasSuffix(path, suffix) {
			files, size = files+1, size+len(content)
		}
	}
	return files, size
}

func flipped(p []byte, offset int) []byte {
	p = bytes.Clone(p)
	p[offset] ^= 1 << (offset % 8)
	return p
}
