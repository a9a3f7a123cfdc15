package vfs

import (
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Op names a call that a Hook can intercept.
type Op string

// The calls that reach a Hook.
const (
	OpCreate   Op = "create"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
	OpMkdir    Op = "mkdir"
	OpSyncDir  Op = "syncdir"
	OpRead     Op = "read"
	OpWrite    Op = "write"
	OpTruncate Op = "truncate"
	OpSync     Op = "sync"
)

// Hook runs before a call, with no lock held. It may block to stall the disk,
// call Crash, or return an error, which fails the call without effect.
type Hook func(op Op, path string) error

// Mem is an in-memory FS that knows what has been synced. Relative paths start at its root.
type Mem struct {
	hook atomic.Pointer[Hook]
	mu   sync.Mutex
	root *node
	// capacity bounds the bytes of all files; zero means no bound.
	capacity int64
	volatile bool
}

// node is a file or a directory: its visible state, its durable state, and the
// changes that lead from the second to the first.
type node struct {
	isDir bool

	children, syncedChildren map[string]*node
	links                    []link

	data, syncedData []byte
	writes           []write
	volatile         bool // it keeps no durable state
}

// link is one atomic change to a directory. Either name may be empty.
type link struct {
	remove, add string
	target      *node
}

func (l link) apply(children map[string]*node) {
	delete(children, l.remove)
	if l.add != "" {
		children[l.add] = l.target
	}
}

func newDir() *node {
	return &node{isDir: true, children: map[string]*node{}, syncedChildren: map[string]*node{}}
}

func (n *node) link(l link) {
	l.apply(n.children)
	n.links = append(n.links, l)
}

// NewMem returns an empty file system.
func NewMem() *Mem { return &Mem{root: newDir()} }

// NewVolatile returns a file system in memory that holds at most capacity bytes, each
// of them once: it does not keep track of what was synced.
func NewVolatile(capacity int64) FS { return &Mem{root: newDir(), capacity: capacity, volatile: true} }

// SetHook replaces the hook; nil removes it.
func (m *Mem) SetHook(h Hook) { m.hook.Store(&h) }

// SetCapacity makes a write fail with ENOSPC if the files would then hold more than the given bytes.
func (m *Mem) SetCapacity(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = bytes
}

// Used returns the bytes that the files hold.
func (m *Mem) Used() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.root.size()
}

// Free implements FS.
func (m *Mem) Free(string) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.free(), nil
}

func (m *Mem) free() int64 {
	if m.capacity == 0 {
		return math.MaxInt64
	}
	return max(m.capacity-m.root.size(), 0)
}

func (n *node) size() int64 {
	total := int64(len(n.data))
	for _, child := range n.children {
		total += child.size()
	}
	return total
}

// Crash returns what a power cut at this moment could leave: everything synced,
// and a random part of the rest, with writes torn at sector boundaries and
// sometimes garbled. A nil source keeps only what was synced. m is unaffected.
func (m *Mem) Crash(random *rand.Rand) *Mem { return m.crash(random, false) }

// CrashGarbling is Crash on a disk that does not protect the blocks that it is
// writing: any of them may be garbled as a whole, with the synced bytes in it.
func (m *Mem) CrashGarbling(random *rand.Rand) *Mem { return m.crash(random, true) }

func (m *Mem) crash(random *rand.Rand, garbling bool) *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := crash{random: random, garbling: garbling, copies: map[*node]*node{}}
	if random != nil {
		c.keep = []float64{0, 0.5, 0.9, 1}[random.IntN(4)]
	}
	return &Mem{root: c.survivor(m.root), capacity: m.capacity}
}

type crash struct {
	random   *rand.Rand
	keep     float64
	garbling bool
	copies   map[*node]*node
}

func (c *crash) keeps() bool { return c.random != nil && c.random.Float64() < c.keep }

func (c *crash) survivor(n *node) *node {
	if copied, ok := c.copies[n]; ok {
		return copied
	}
	out := &node{isDir: n.isDir}
	c.copies[n] = out
	if !n.isDir {
		out.data = c.survivingData(n)
		out.syncedData = slices.Clone(out.data)
		return out
	}
	out.children = maps.Clone(n.syncedChildren)
	for _, l := range n.links {
		if c.keeps() {
			l.apply(out.children)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(out.children)) {
		out.children[name] = c.survivor(out.children[name])
	}
	out.syncedChildren = maps.Clone(out.children)
	return out
}

// do runs the hook and then the change, under the lock.
func (m *Mem) do(op Op, path string, change func() error) error {
	if h := m.hook.Load(); h != nil && *h != nil {
		if err := (*h)(op, path); err != nil {
			return &fs.PathError{Op: string(op), Path: path, Err: err}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := change(); err != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: err}
	}
	return nil
}

func (m *Mem) find(path string) *node {
	n := m.root
	for name := range strings.SplitSeq(filepath.Clean(path), "/") {
		if n != nil && name != "" && name != "." {
			n = n.children[name]
		}
	}
	return n
}

func (m *Mem) parent(path string) (dir *node, name string, err error) {
	path = filepath.Clean(path)
	if dir = m.find(filepath.Dir(path)); dir == nil || !dir.isDir {
		return nil, "", fs.ErrNotExist
	}
	return dir, filepath.Base(path), nil
}

// Create implements FS.
func (m *Mem) Create(path string) (File, error) {
	f := &memFile{fs: m, path: path}
	err := m.do(OpCreate, path, func() error {
		dir, name, err := m.parent(path)
		if err != nil {
			return err
		}
		switch f.node = dir.children[name]; {
		case f.node == nil:
			f.node = &node{volatile: m.volatile}
			dir.link(link{add: name, target: f.node})
		case f.node.isDir:
			return fs.ErrExist
		default:
			f.node.write(write{truncate: true})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Open implements FS.
func (m *Mem) Open(path string) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.find(path)
	if n == nil || n.isDir {
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	return &memFile{fs: m, path: path, node: n}, nil
}

// Rename implements FS.
func (m *Mem) Rename(from, to string) error {
	return m.do(OpRename, from, func() error {
		source, oldName, err := m.parent(from)
		if err != nil {
			return err
		}
		target, newName, err := m.parent(to)
		if err != nil {
			return err
		}
		moved, replaced := source.children[oldName], target.children[newName]
		switch {
		case moved == nil:
			return fs.ErrNotExist
		case replaced != nil && (replaced.isDir || moved.isDir):
			return fs.ErrExist
		case source == target:
			source.link(link{remove: oldName, add: newName, target: moved})
		default:
			source.link(link{remove: oldName})
			target.link(link{add: newName, target: moved})
		}
		return nil
	})
}

// Remove implements FS.
func (m *Mem) Remove(path string) error {
	return m.do(OpRemove, path, func() error {
		if dir, name, err := m.parent(path); err == nil {
			dir.link(link{remove: name})
		}
		return nil
	})
}

// Mkdir implements FS.
func (m *Mem) Mkdir(path string) error {
	return m.do(OpMkdir, path, func() error {
		if m.find(path) != nil {
			return fs.ErrExist
		}
		dir, name, err := m.parent(path)
		if err == nil {
			dir.link(link{add: name, target: newDir()})
		}
		return err
	})
}

// List implements FS.
func (m *Mem) List(dir string) ([]Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.find(dir)
	if n == nil || !n.isDir {
		return nil, &fs.PathError{Op: "list", Path: dir, Err: fs.ErrNotExist}
	}
	entries := make([]Entry, 0, len(n.children))
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		entries = append(entries, Entry{Name: name, IsDir: n.children[name].isDir})
	}
	return entries, nil
}

// SyncDir implements FS.
func (m *Mem) SyncDir(dir string) error {
	return m.do(OpSyncDir, dir, func() error {
		n := m.find(dir)
		if n == nil || !n.isDir {
			return fs.ErrNotExist
		}
		n.syncedChildren, n.links = maps.Clone(n.children), nil
		return nil
	})
}

// Native implements FS.
func (*Mem) Native() bool { return false }
