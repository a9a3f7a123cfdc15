package storage

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/storage/vfs"
)

// model is what a replica should hold. Its slices are replaced, never edited.
type model struct {
	log                 []*raft.Log
	snapIndex, snapTerm uint64
	live                []Ref
	voteTerm            uint64
}

func (m model) last() uint64 {
	if len(m.log) == 0 {
		return m.snapIndex
	}
	return m.log[len(m.log)-1].Index
}

func (m model) at(index uint64) *raft.Log { return m.log[index-m.log[0].Index] }

// world drives a replica the way Raft does, with choices made by pick.
type world struct {
	t       failer
	pick    func(n int) int
	fs      vfs.FS
	replica *Replica
	term    uint64
	// A crash may leave the state before the step in progress, or after it.
	before, after model
	committed     map[uint64][]byte // the data of the entries that snapshots have covered
	reader        io.ReadCloser     // an open snapshot, and what it should yield
	readerStream  []byte
}

func newWorld(t failer, fs vfs.FS, pick func(int) int) *world {
	return &world{t: t, pick: pick, fs: fs, term: 1, committed: map[uint64][]byte{}}
}

func (w *world) open() {
	var err error
	w.replica, err = OpenReplica(testDir, smallOptions(w.fs))
	must(w.t, err)
}

func (w *world) step() {
	steps := []func(){
		w.append, w.append, w.append, w.append, w.append, w.snapshot, w.snapshot, w.trim, w.trim,
		w.reclaim, w.reclaim, w.truncate, w.install, w.reopen, w.vote, w.toggleReader,
	}
	steps[w.pick(len(steps))]()
	w.before = w.after
	must(w.t, w.compare(w.replica, w.after))
}

func (w *world) append() {
	var logs []*raft.Log
	for i := range uint64(1 + w.pick(4)) {
		logs = append(logs, entry(w.before.last()+1+i, w.term, w.pick(1500)))
	}
	w.after.log = slices.Concat(w.before.log, logs)
	must(w.t, w.replica.Log.StoreLogs(logs))
}

func (w *world) truncate() {
	if m := w.before; m.last() > m.snapIndex {
		from := m.last() - uint64(w.pick(int(m.last()-m.snapIndex)))
		w.after.log = m.log[:from-m.log[0].Index]
		w.term++
		must(w.t, w.replica.Log.DeleteRange(from, m.last()))
	}
}

func (w *world) trim() {
	if m := w.before; len(m.log) > 0 && m.log[0].Index <= m.snapIndex {
		first := m.log[0].Index
		to := m.snapIndex - uint64(w.pick(int(min(3, m.snapIndex-first+1))))
		w.after.log = m.log[to-first+1:]
		must(w.t, w.replica.Log.DeleteRange(first, to))
	}
}

// advance moves the expected snapshot to index: some refs die, and new entries add some.
func (w *world) advance(index uint64, at func(uint64) *raft.Log) {
	live := slices.DeleteFunc(slices.Clone(w.before.live), func(Ref) bool { return w.pick(3) == 0 })
	for i := w.before.snapIndex + 1; i <= index; i++ {
		data := at(i).Data
		w.committed[i] = data
		for range w.pick(3) {
			offset := w.pick(len(data) + 1)
			live = append(live, Ref{i, uint32(offset), uint32(w.pick(len(data) - offset + 1))})
		}
	}
	w.after.snapIndex, w.after.snapTerm, w.after.live = index, at(index).Term, live
}

func (w *world) snapshot() {
	if m := w.before; m.last() > m.snapIndex {
		w.advance(m.last()-uint64(w.pick(int(min(3, m.last()-m.snapIndex)))), m.at)
		takeSnapshot(w.t, w.replica.Snapshots, w.after.snapIndex, w.after.snapTerm, fmt.Sprint(w.after.snapIndex), w.after.live...)
	}
}

// install receives a snapshot from a leader that disagrees with all of the uncommitted log.
func (w *world) install() {
	w.term++
	index := w.before.snapIndex + 1 + uint64(w.pick(8))
	w.advance(index, func(i uint64) *raft.Log { return entry(i, w.term, 900) })
	leader, err := OpenReplica(testDir, Options{FS: vfs.NewMem(), manualReclaim: true})
	must(w.t, err)
	var logs []*raft.Log
	for i := uint64(1); i <= index; i++ {
		logs = append(logs, &raft.Log{Index: i, Term: w.term, Data: w.committed[i]})
	}
	must(w.t, leader.Log.StoreLogs(logs))
	takeSnapshot(w.t, leader.Snapshots, index, w.term, fmt.Sprint(index), w.after.live...)
	stream, err := wireSnapshot(leader.Snapshots)
	must(w.t, errors.Join(err, leader.Close()))

	w.after.log = nil
	install(w.t, w.replica.Snapshots, index, w.term, stream)
	old := w.before
	w.before = w.after
	must(w.t, w.compareBodies(w.replica, w.after))
	if w.pick(2) == 0 {
		w.reclaim()
	}
	if len(old.log) > 0 {
		must(w.t, w.replica.Log.DeleteRange(old.log[0].Index, old.last()))
	}
}

func (w *world) reclaim() { must(w.t, w.replica.Reclaim()) }

func (w *world) vote() {
	w.after.voteTerm++
	must(w.t, w.replica.Stable.SetUint64([]byte(keyVoteTerm), w.after.voteTerm))
	must(w.t, w.replica.Stable.Set([]byte(keyVoteCandidate), bytes.Repeat([]byte("c"), int(w.after.voteTerm))))
}

func (w *world) toggleReader() {
	if w.reader != nil {
		stream, err := readWithBodies(w.reader)
		must(w.t, err)
		if w.reader = nil; !bytes.Equal(stream, w.readerStream) {
			w.t.Fatalf("a snapshot changed while it was open")
		}
		return
	}
	list, err := w.replica.Snapshots.List()
	if must(w.t, err); len(list) > 0 {
		w.readerStream, err = wireSnapshot(w.replica.Snapshots)
		must(w.t, err)
		_, w.reader, err = w.replica.Snapshots.Open(list[0].ID)
		must(w.t, err)
	}
}

func (w *world) reopen() {
	if w.reader != nil {
		w.toggleReader()
	}
	must(w.t, w.replica.Close())
	w.open()
}

func (w *world) compare(r *Replica, m model) error {
	var wantFirst, wantLast uint64
	if len(m.log) > 0 {
		wantFirst, wantLast = m.log[0].Index, m.last()
	}
	if first, last := r.store.view.Load().bounds(); first != wantFirst || last != wantLast {
		return fmt.Errorf("log runs from %d to %d, want %d to %d", first, last, wantFirst, wantLast)
	}
	var got raft.Log
	for _, want := range m.log {
		if err := r.Log.GetLog(want.Index, &got); err != nil || !sameEntry(&got, want) {
			return errors.Join(fmt.Errorf("entry %d differs", want.Index), err)
		}
	}
	term, _ := r.Stable.GetUint64([]byte(keyVoteTerm))
	if candidate, _ := r.Stable.Get([]byte(keyVoteCandidate)); term != m.voteTerm || len(candidate) != int(term) {
		return fmt.Errorf("vote is %q in term %d, want term %d", candidate, term, m.voteTerm)
	}
	return w.compareBodies(r, m)
}

func (w *world) compareBodies(r *Replica, m model) error {
	if index, _ := r.Snapshots.Newest(); index != m.snapIndex {
		return fmt.Errorf("snapshot is at %d, want %d", index, m.snapIndex)
	}
	for _, ref := range m.live {
		if body, err := r.ReadBody(ref); err != nil || !bytes.Equal(body, w.committed[ref.Index][ref.Offset:][:ref.Length]) {
			return errors.Join(fmt.Errorf("body %+v differs", ref), err)
		}
	}
	stream, err := wireSnapshot(r.Snapshots)
	if err != nil || m.snapIndex == 0 {
		return err
	}
	if state, err := stateOf(stream); state != fmt.Sprint(m.snapIndex) {
		return errors.Join(fmt.Errorf("state is %q at snapshot %d", state, m.snapIndex), err)
	}
	return nil
}

func TestReplicaMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, vfs.NewMem(), func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "choice") })
		w.open()
		for range rapid.IntRange(10, 80).Draw(t, "steps") {
			w.step()
		}
	})
}

// survives recovers from a power cut, checks the result, and checks that it can be written to.
func (w *world) survives(disk *vfs.Mem) error {
	r, err := OpenReplica(testDir, smallOptions(disk))
	if err != nil {
		return err
	}
	m := w.before
	if errBefore := w.compare(r, m); errBefore != nil {
		if m = w.after; w.compare(r, m) != nil {
			return errors.Join(errBefore, w.compare(r, m))
		}
	}
	next := entry(m.last()+1, w.term, 100)
	m.log = append(slices.Clone(m.log), next)
	if err := errors.Join(r.Log.StoreLog(next), r.Reclaim()); err != nil {
		return err
	}
	if r, err = OpenReplica(testDir, smallOptions(disk.Crash(nil))); err != nil {
		return err
	}
	return w.compare(r, m)
}

// cutPower runs a workload, cuts the power before each change to the disk, and
// returns the first cut that was not survived.
func cutPower(t *testing.T, seed uint64, wrap func(*vfs.Mem) vfs.FS) (failure error) {
	disk, random := vfs.NewMem(), rand.New(rand.NewPCG(seed, 1))
	w := newWorld(t, wrap(disk), rand.New(rand.NewPCG(seed, 2)).IntN)
	disk.SetHook(func(op vfs.Op, path string) error {
		if op != vfs.OpRead && failure == nil {
			if err := w.survives(disk.CrashGarbling(random)); err != nil {
				failure = fmt.Errorf("seed %d, before %s %s: %w", seed, op, path, err)
			}
		}
		return nil
	})
	w.open()
	for range 70 {
		w.step()
	}
	return failure
}

var crashSeeds = flag.Int("crash-seeds", 10, "how many workloads to cut the power in")

func TestPowerCutLosesNothing(t *testing.T) {
	for seed := range uint64(*crashSeeds) {
		must(t, cutPower(t, seed, func(m *vfs.Mem) vfs.FS { return m }))
	}
}

// forgetfulFS skips the syncs of the paths with a suffix.
type forgetfulFS struct {
	vfs.FS
	suffix string
}

type forgetfulFile struct{ vfs.File }

func (forgetfulFile) Sync() error { return nil }

func (f forgetfulFS) Create(path string) (vfs.File, error) {
	file, err := f.FS.Create(path)
	if strings.HasSuffix(path, f.suffix) {
		file = forgetfulFile{file}
	}
	return file, err
}

func (f forgetfulFS) SyncDir(dir string) error {
	if strings.HasSuffix(dir, f.suffix) {
		return nil
	}
	return f.FS.SyncDir(dir)
}

func TestPowerCutsNoticeAMissingSync(t *testing.T) {
	for _, suffix := range []string{".seg", ".pack", ".snap", "manifest.tmp", "stable.db.tmp", testDir, "/data"} {
		if cutPower(t, 1, func(m *vfs.Mem) vfs.FS { return forgetfulFS{m, suffix} }) == nil {
			t.Errorf("nothing was lost without syncing %s", suffix)
		}
	}
}
