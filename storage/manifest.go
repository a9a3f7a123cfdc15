package storage

import (
	"fmt"
	"math"
	"path/filepath"
	"regexp"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/storage/vfs"
)

const manifestName = "manifest"

// role keeps one kind of group from opening the other's directory.
type role uint8

const (
	roleReplica  role = 1
	roleMetadata role = 2
)

// manifest names a group's files and its log's range. Replacing it is the one
// atomic step by which either changes; only appends bypass it.
type manifest struct {
	role     role
	nextID   uint64
	first    uint64
	snapshot uint64 // file ID; 0 for none
	segments []manifestFile
	packs    []manifestFile
	received received
}

// manifestFile describes a segment or a pack.
type manifestFile struct {
	kind        fileKind // given by the list that it is in
	id          uint64
	state       segmentState
	first, last uint64
	end         int64 // where the index frame starts; like last, 0 in the active segment
}

func (f manifestFile) active() bool { return f.kind == kindSegment && f.state == segmentActive }

// add puts a file that was opened into the view. It is the inverse of manifest.
func (v *view) add(f *dataFile, listed manifestFile) {
	switch {
	case listed.kind == kindPack:
		v.packs = append(v.packs, f)
	case listed.active():
		v.segments = append(v.segments, activeSegment(f))
	default:
		v.segments = append(v.segments, segment{dataFile: f, state: listed.state, limit: listed.last})
	}
}

func (v *view) manifest(r role, nextID uint64) manifest {
	m := manifest{role: r, nextID: nextID, first: v.first}
	if v.received.upTo > v.snapshotIndex() {
		m.received = v.received
	}
	if v.snapshot != nil {
		m.snapshot = v.snapshot.id
	}
	for _, s := range v.segments {
		f := manifestFile{id: s.id, state: s.state, first: s.first}
		if s.state != segmentActive {
			f.last, f.end = s.limit, s.recordsEnd()
		}
		m.segments = append(m.segments, f)
	}
	for _, p := range v.packs {
		m.packs = append(m.packs, manifestFile{
			id: p.id, state: segmentRetired, first: p.first, last: p.lastStored(), end: p.recordsEnd(),
		})
	}
	return m
}

func (m manifest) encode() []byte {
	p := codec.AppendUints(nil, uint64(m.role), m.nextID, m.first, m.snapshot)
	for _, files := range [][]manifestFile{m.segments, m.packs} {
		p = codec.AppendUints(p, uint64(len(files)))
		for _, f := range files {
			p = codec.AppendUints(p, f.id, uint64(f.state), f.first, f.last, uint64(f.end))
		}
	}
	if m.received.upTo > 0 {
		p = codec.AppendUints(p, m.received.upTo, m.received.snapshot)
	}
	return p
}

// readManifest fails with fs.ErrNotExist if dir has none.
func readManifest(fs vfs.FS, dir string) (manifest, error) {
	path := filepath.Join(dir, manifestName)
	payload, err := ReadFile(fs, path)
	m, ok := parseManifest(payload)
	if err == nil && !ok {
		err = corrupt(path, headerSize, "malformed manifest")
	}
	return m, err
}

func parseManifest(p []byte) (manifest, bool) {
	d := codec.NewReader(p)
	m := manifest{role: role(d.UpTo(255)), nextID: d.Uint(), first: d.UpTo(maxIndex), snapshot: d.Uint()}
	readFiles := func(kind fileKind) []manifestFile {
		return codec.ReadList(d, func(d *codec.Reader) manifestFile {
			return manifestFile{
				kind: kind, id: d.Uint(), state: segmentState(d.UpTo(uint64(segmentRetired))),
				first: d.UpTo(maxIndex), last: d.UpTo(maxIndex), end: int64(d.UpTo(math.MaxUint32)),
			}
		})
	}
	m.segments, m.packs = readFiles(kindSegment), readFiles(kindPack)
	if d.Len() > 0 {
		if m.received = (received{upTo: d.UpTo(maxIndex), snapshot: d.UpTo(maxIndex)}); m.received.upTo == 0 {
			return m, false // a catch-up that has received nothing is not written
		}
	}
	return m, d.Finish() == nil && m.logIsContiguous()
}

func (m manifest) logIsContiguous() bool {
	log := m.segments
	for len(log) > 0 && log[0].state == segmentRetired {
		log = log[1:]
	}
	if len(log) == 0 {
		return m.first == 0
	}
	for i, s := range log[1:] {
		if s.state == segmentRetired || log[i].state != segmentSealed || s.first != log[i].last+1 {
			return false
		}
	}
	return log[0].first != 0 && log[0].first <= m.first
}

var extensions = map[fileKind]string{kindSegment: ".seg", kindPack: ".pack", kindSnapshot: ".snap"}

func fileName(kind fileKind, id uint64) string { return fmt.Sprintf("%016x%s", id, extensions[kind]) }

// numbered matches the names that fileName gives.
var numbered = regexp.MustCompile(`^[0-9a-f]{16}\.(seg|pack|snap)$`)
