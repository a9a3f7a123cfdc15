package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	iofs "io/fs"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/storage/vfs"
)

// Defaults and limits for Options.
const (
	DefaultCacheBytes   = 16 << 20
	DefaultSegmentBytes = 32 << 20
	MaxSegmentBytes     = 1 << 30

	DefaultScrubInterval = 24 * time.Hour
)

// A variable, so that a build for fault tests can shrink it.
var defaultSegmentBytes int64 = DefaultSegmentBytes

// Options configures a group's storage. Zero values mean the defaults.
type Options struct {
	// FS defaults to vfs.OS. bbolt can use only real files, so on an FS that is not Native a replica's vote goes into
	// a file of our own format. That lets tests simulate a crash of a whole replica. The metadata group needs a Native one.
	FS     vfs.FS
	Logger hclog.Logger
	// CacheBytes bounds the memory that holds recent entries.
	CacheBytes int64
	// CacheMemory, if set, bounds that further.
	CacheMemory CacheMemory
	// SegmentBytes is the size at which a segment or pack is closed.
	SegmentBytes int64
	// ScrubInterval is how often a replica reads all its files back, to find damage early.
	ScrubInterval time.Duration
	// Replicas is how many replicas share the disk, and so share the minimum rate of scrubbing.
	Replicas int
	// CachedWrites sends the log's appends through the system's cache, where reads then find them.
	CachedWrites bool
	// Volatile says that the files end with the process. No power cut can harm them, so appends share blocks.
	Volatile bool
	// FormatMarker is for a replica outside its node's data directory. It names a file inside that directory, to which
	// the replica writes its format version, so that CheckFormat finds it there.
	FormatMarker string

	manualReclaim bool // no background goroutine, for repeatable tests
}

func (o *Options) setDefaults() error {
	if o.CacheBytes < 0 || o.SegmentBytes < 0 || o.SegmentBytes > MaxSegmentBytes {
		return fmt.Errorf("storage sizes must not be negative, nor a segment larger than %d bytes", MaxSegmentBytes)
	}
	o.FS, o.Logger = cmp.Or(o.FS, vfs.OS), cmp.Or(o.Logger, hclog.NewNullLogger())
	if o.ScrubInterval <= 0 {
		o.ScrubInterval = DefaultScrubInterval
	}
	o.CacheBytes, o.SegmentBytes = cmp.Or(o.CacheBytes, DefaultCacheBytes), cmp.Or(o.SegmentBytes, defaultSegmentBytes)
	return nil
}

// Replica is the storage of one partition replica. It is safe for concurrent use.
type Replica struct {
	Log       *Log
	Stable    *Stable
	Snapshots *Snapshots

	store         *store
	reclaimer     *reclaimer
	summaryWriter *summaryWriter
	load          recordLoader
	close         func() error
}

// OpenReplica opens or creates a replica in dir and recovers it from a crash.
// After ErrCorrupt or ErrNewerFormat the files are as they were.
func OpenReplica(dir string, o Options) (*Replica, error) {
	s, err := loadStore(dir, roleReplica, o)
	if err != nil {
		return nil, err
	}
	log := &Log{store: s}
	stale, err := log.check()
	if err == nil {
		s.stable, err = openStable(s)
	}
	if err == nil {
		err = log.repair(stale)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	r := &Replica{
		Log: log, Stable: s.stable, Snapshots: &Snapshots{store: s},
		store: s, reclaimer: &reclaimer{store: s}, summaryWriter: &summaryWriter{store: s, wake: make(chan struct{}, 1)}, load: s.load,
	}
	if !o.manualReclaim {
		s.workers.Go(r.reclaimer.run)
		s.workers.Go((&scrubber{store: s}).run)
	}
	r.close = sync.OnceValue(func() error {
		r.summaryWriter.stop()
		r.reclaimer.stop()
		return errors.Join(log.close(), s.close())
	})
	return r, nil
}

// ReadBody returns the verified bytes that ref names, or an error that matches
// ErrBodyGone or ErrCorrupt. ref may be any part of a live Ref. The result is
// read-only and stays valid for ever. ReadBody never waits for a write.
func (r *Replica) ReadBody(ref Ref) ([]byte, error) { return r.store.readBody(ref, r.load) }

// Reclaim frees and compacts what it can before it returns. The same work runs
// in the background after each snapshot and each deletion from the log.
func (r *Replica) Reclaim() error { return r.store.noteDamage(r.reclaimer.reclaim()) }

// DropSpares deletes the freed segments that are kept for recycling.
func (r *Replica) DropSpares() { r.reclaimer.dropSpares() }

// Free returns how many more bytes the replica's disk can take.
func (r *Replica) Free() (int64, error) { return r.store.FS.Free(r.store.dir) }

// Damaged is closed once the scrub, a compaction or another replica's catch-up has met damage.
func (r *Replica) Damaged() <-chan struct{} { return r.store.damage.Done() }

// Damage returns nil until Damaged is closed, and then an error that matches ErrCorrupt.
func (r *Replica) Damage() error { return context.Cause(r.store.damage) }

// Close stops background work and releases the files. Shut Raft down first.
func (r *Replica) Close() error { return r.close() }

// Metadata is the storage of the metadata group. It is safe for concurrent use.
type Metadata struct {
	// Log keeps the contract of a replica's Log.
	Log       raft.LogStore
	Stable    *Stable
	Snapshots *Snapshots

	close func() error
}

// OpenMetadata opens or creates the metadata group's storage in dir and verifies all of it.
func OpenMetadata(dir string, o Options) (*Metadata, error) {
	s, err := loadStore(dir, roleMetadata, o)
	if err != nil {
		return nil, err
	}
	var log *boltLog
	if s.stable, err = openStable(s); err == nil {
		log, err = openBoltLog(s)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	reclaimer := &reclaimer{store: s}
	if !o.manualReclaim {
		s.workers.Go(reclaimer.run)
	}
	return &Metadata{
		Log: log, Stable: s.stable, Snapshots: &Snapshots{store: s},
		close: sync.OnceValue(func() error {
			reclaimer.stop()
			return errors.Join(log.close(), s.close())
		}),
	}, nil
}

// Close stops background work and releases the files. Shut Raft down first.
func (m *Metadata) Close() error { return m.close() }

// loadStore opens and checks the files that the manifest names. It writes only to a new directory.
func loadStore(dir string, r role, o Options) (*store, error) {
	if err := o.setDefaults(); err != nil {
		return nil, err
	}
	m, err := readManifest(o.FS, dir)
	if errors.Is(err, iofs.ErrNotExist) {
		m = manifest{role: r, nextID: 1}
		err = createStore(o.FS, dir, m)
	}
	if err != nil {
		return nil, err
	}
	if m.role != r {
		return nil, fmt.Errorf("%s holds another kind of Raft group", dir)
	}
	o.FS = withFilePool(o.FS)
	s := &store{
		Options: o, dir: dir, role: r, cache: newCache(o.CacheBytes, o.CacheMemory),
		wake: make(chan struct{}, 1), spares: make(chan *dataFile, maxSpares),
		version: versionOf(o.FS, filepath.Join(dir, manifestName)), segmentVersion: FormatVersion,
	}
	s.damage, s.setDamage = context.WithCancelCause(context.Background())
	s.closing, s.beginClose = context.WithCancel(context.Background())
	if o.Volatile {
		s.segmentVersion = firstVersion
	}
	s.nextID.Store(m.nextID)
	v := &view{first: m.first, received: m.received}
	s.view.Store(v)
	if err := s.loadFiles(m, v); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// createStore writes the manifest last: once it exists, any missing file is damage.
func createStore(fs vfs.FS, dir string, m manifest) error {
	if err := makeDir(fs, dir); err != nil {
		return err
	}
	entries, err := fs.List(dir)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, manifestName)
	if slices.ContainsFunc(entries, func(e vfs.Entry) bool { return numbered.MatchString(e.Name) || e.Name == watermarkName }) {
		return required(path, iofs.ErrNotExist)
	}
	if err := createStable(fs, dir); err != nil {
		return err
	}
	if m.role == roleMetadata {
		if err := createBolt(filepath.Join(dir, metadataLogName), nil); err != nil {
			return err
		}
	}
	if err := fs.SyncDir(dir); err != nil {
		return err
	}
	return WriteFile(fs, path, m.encode())
}

func (s *store) loadFiles(m manifest, v *view) error {
	for _, listed := range slices.Concat(m.segments, m.packs) {
		f, err := s.openListed(listed)
		if err != nil {
			return err
		}
		if v.add(f, listed); listed.active() {
			err = f.scan(s.syncedBytes(f))
		} else if f.lastStored() < listed.last {
			err = corrupt(f.path, f.end, "the index lacks entries")
		}
		if err != nil {
			return err
		}
	}
	if m.snapshot != 0 {
		snap, err := s.loadSnapshot(m.snapshot)
		if err != nil {
			return err
		}
		v.snapshot, s.snapshots = snap, []*snapshot{snap}
	}
	return nil
}

// openListed opens a segment or a pack, and checks its header and its index. The active segment has no index.
func (s *store) openListed(listed manifestFile) (f *dataFile, err error) {
	f = &dataFile{path: s.path(listed.kind, listed.id), first: listed.first, end: listed.end}
	if f.file, err = openRequired(s.FS, f.path); err != nil {
		return nil, err
	}
	if f.header, err = readHeader(f.path, f.file, listed.kind, listed.id); err == nil && !listed.active() {
		err = f.loadIndex()
	}
	if err != nil {
		closeQuietly(f.file)
		return nil, err
	}
	return f, nil
}

// removeStrays deletes what a crash left half made or half freed. Names that
// this package does not give are left alone.
func (s *store) removeStrays() error {
	// A killed process may have renamed the manifest without syncing the directory.
	if err := s.FS.SyncDir(s.dir); err != nil {
		return err
	}
	v := s.view.Load()
	named := map[string]bool{}
	for _, f := range v.files() {
		named[f.path] = true
	}
	if v.snapshot != nil {
		named[v.snapshot.path] = true
	}
	entries, err := s.FS.List(s.dir)
	for _, e := range entries {
		if path := filepath.Join(s.dir, e.Name); numbered.MatchString(e.Name) && !named[path] {
			s.remove(path)
		}
	}
	return err
}
