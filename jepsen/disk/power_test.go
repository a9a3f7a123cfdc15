package disk

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/storage/vfs"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the power cuts")
	seeds     = flag.Uint64("seeds", 2, "how many seeds to run")
)

// step is a kind of disk access: a call, on a path with a suffix.
type step struct {
	op     vfs.Op
	suffix string
}

// steps is every kind that a running replica makes; TestStepsAreComplete sees to that.
var steps = []step{
	{vfs.OpCreate, ".seg"}, {vfs.OpWrite, ".seg"}, {vfs.OpSync, ".seg"}, {vfs.OpTruncate, ".seg"},
	{vfs.OpRename, ".seg"}, {vfs.OpRemove, ".seg"}, {vfs.OpWrite, "watermark"},
	{vfs.OpCreate, ".snap"}, {vfs.OpWrite, ".snap"}, {vfs.OpSync, ".snap"}, {vfs.OpRemove, ".snap"},
	{vfs.OpCreate, ".pack"}, {vfs.OpWrite, ".pack"}, {vfs.OpSync, ".pack"}, {vfs.OpRemove, ".pack"},
	{vfs.OpCreate, "manifest.tmp"}, {vfs.OpWrite, "manifest.tmp"}, {vfs.OpSync, "manifest.tmp"}, {vfs.OpRename, "manifest.tmp"},
	{vfs.OpCreate, "stable.db.tmp"}, {vfs.OpWrite, "stable.db.tmp"}, {vfs.OpSync, "stable.db.tmp"}, {vfs.OpRename, "stable.db.tmp"},
	{vfs.OpSyncDir, replicaDir},
}

func (s step) is(op vfs.Op, path string) bool { return op == s.op && strings.HasSuffix(path, s.suffix) }

// outage cuts the power when a replica is about to take a step for the nth time.
type outage struct {
	step step
	nth  int64
	all  bool
	// random picks what survives of unsynced writes; nil keeps none of them.
	random *rand.Rand
}

// runOutage works through an outage, restarts its victims, and returns any broken promise.
func (r *group) runOutage(h *history, o outage) error {
	c := h.connect(r)
	c.consume()
	settled := h.count(consumed)
	wait.For(r.t, "traffic", func() bool { c.topUp(); return h.count(consumed) > settled || r.failure() != nil })

	var taken atomic.Int64
	afterCut := make(chan map[string]*vfs.Mem, 1)
	for _, name := range names {
		r.disks[name].SetHook(func(op vfs.Op, path string) error {
			if o.step.is(op, path) && taken.Add(1) == o.nth {
				victims := map[bool][]string{true: names, false: {name}}[o.all]
				afterCut <- r.cutPower(o.random, victims...)
			}
			return nil
		})
	}
	wait.For(r.t, fmt.Sprint("the step ", o.step), func() bool {
		if leader := r.leading(); leader != "" && o.step.suffix == "stable.db.tmp" {
			_ = r.replica(leader).Group().Transfer(r.t.Context(), after(leader)) // for the votes
		}
		c.topUp()
		return len(afterCut) > 0 || r.failure() != nil
	})
	if err := r.failure(); err != nil {
		return err
	}
	images := <-afterCut
	victims := slices.Sorted(maps.Keys(images))
	r.stop(victims...)
	if !o.all {
		// Half the time, the others go on for so long that the victim needs a snapshot.
		goal := h.count(consumed) + []int{1, 80}[o.random.IntN(2)]
		wait.For(r.t, "the others to go on", func() bool { c.topUp(); return h.count(consumed) >= goal || r.failure() != nil })
	}
	c.session.Close()
	maps.Copy(r.disks, images)
	if err := r.start(nil, victims...); err != nil {
		return err
	}
	return h.audit(r)
}

// The seed fixes the order of the outages and what each disk keeps. Goroutines still race freely.
func TestPowerCutAtEveryStep(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			r, h, random := newGroup(t, small()), newHistory(), rand.New(rand.NewPCG(seed, 0))
			for _, i := range random.Perm(len(steps)) {
				// Two seeds in a row give each step both kinds of outage.
				o := outage{steps[i], 1 + random.Int64N(4), (seed+uint64(i))%2 == 0, rand.New(rand.NewPCG(seed, uint64(i)))}
				if err := r.runOutage(h, o); err != nil {
					t.Fatalf("after a cut at %v number %d (of all nodes: %v): %v", o.step, o.nth, o.all, err)
				}
			}
			r.auditEach(h)
			t.Logf("%d messages consumed, %d kept, %d in doubt", h.count(consumed), h.count(stored), h.count(inDoubt))
		})
	}
}

func TestStepsAreComplete(t *testing.T) {
	r, h := newGroup(t, small()), newHistory()
	hook := func(op vfs.Op, path string) error {
		if op != vfs.OpRead && !slices.ContainsFunc(steps, func(s step) bool { return s.is(op, path) }) {
			t.Errorf("no outage is planned at %s of %s", op, path)
		}
		return nil
	}
	for _, disk := range r.disks {
		disk.SetHook(hook)
		defer disk.SetHook(nil)
	}
	c := h.connect(r)
	c.consume()
	wait.For(t, "traffic", func() bool { c.topUp(); return h.count(consumed) > 400 })
}

// lazyFS is a disk whose files do not sync what skip says.
type lazyFS struct {
	vfs.FS
	skip func(path string) bool
}

func (fs lazyFS) Create(path string) (vfs.File, error) {
	f, err := fs.FS.Create(path)
	return lazyFile{f, fs.skip(path)}, err
}

func (fs lazyFS) Open(path string) (vfs.File, error) {
	f, err := fs.FS.Open(path)
	return lazyFile{f, fs.skip(path)}, err
}

func (fs lazyFS) SyncDir(dir string) error {
	if fs.skip(dir) {
		return nil
	}
	return fs.FS.SyncDir(dir)
}

type lazyFile struct {
	vfs.File
	skip bool
}

func (f lazyFile) Sync() error {
	if f.skip {
		return nil
	}
	return f.File.Sync()
}

func without(suffix string) func(vfs.FS) vfs.FS {
	return func(fs vfs.FS) vfs.FS {
		return lazyFS{fs, func(path string) bool { return strings.HasSuffix(path, suffix) }}
	}
}

func TestPowerCutWithoutTheLogsSyncLosesMessages(t *testing.T) {
	s := small()
	// With one segment and no snapshot, the files look sound and only the history can tell.
	s.wrap, s.storage.SegmentBytes, s.partition.SnapshotBytes = without(".seg"), 0, 0
	err := newGroup(t, s).runOutage(newHistory(), outage{step: step{vfs.OpWrite, ".seg"}, nth: 30, all: true})
	if !errors.Is(err, errLost) {
		t.Fatalf("got %v, want a confirmed message lost", err)
	}
}

func TestPowerCutWithoutAnyOtherSyncIsNoticed(t *testing.T) {
	for _, suffix := range []string{".snap", ".pack", "manifest.tmp", "stable.db.tmp", replicaDir} {
		t.Run(suffix, func(t *testing.T) {
			s := small()
			s.wrap = without(suffix)
			err := newGroup(t, s).runOutage(newHistory(), outage{step: step{vfs.OpCreate, ".pack"}, nth: 12, all: true})
			if err == nil {
				t.Fatal("the outage did no harm")
			}
			t.Log(err)
		})
	}
}

// Only when every replica garbles its last block at once can no other make up for it.
func TestPowerCutsDuringAppendsOnAllNodes(t *testing.T) {
	s := small()
	s.storage.SegmentBytes, s.partition.SnapshotBytes = 0, 0
	r, h := newGroup(t, s), newHistory()
	for seed := range uint64(12) {
		harness.Check(t, r.runOutage(h, outage{step{vfs.OpSync, ".seg"}, 5, true, rand.New(rand.NewPCG(seed, 0))}))
	}
	r.auditEach(h)
}
