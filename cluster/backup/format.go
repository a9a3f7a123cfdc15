package backup

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// A backup is a header, then sections, then a seal:
//
//	contents  metadata  state of each partition  bodies of each partition
//
// The header has the cluster's version, which no state inside exceeds.
// All states come first, because a restore needs them all before it can write any.
const (
	// The line endings reveal a copy that treated the file as text.
	magic      = "QUORATEB\r\n\x1a\n"
	headerSize = len(magic) + 4 + checksumSize

	maxContentsSize = 16 << 20
	maxMetadataSize = 256 << 20
)

var (
	// ErrNotBackup refuses a stream that does not begin as a backup.
	ErrNotBackup = errors.New("not a Quorate backup")
	// ErrNewer refuses a backup that a later release wrote.
	ErrNewer = errors.New("the backup is from a newer release")
)

// Contents describes a backup.
type Contents struct {
	ClusterID string
	Taken     time.Time
	// Pause is about how long the cluster's writes waited for the capture.
	Pause time.Duration
	// Partitions are in order, numbered from 1.
	Partitions []Part
}

// Part describes one partition in a backup.
type Part struct {
	// Index is the last log entry that it includes.
	Index    uint64
	Messages uint64
	// Bytes is the size of its section of bodies.
	Bytes uint64
}

// Total sums the partitions' messages and bytes.
func (c *Contents) Total() (total Part) {
	for _, p := range c.Partitions {
		total.Messages += p.Messages
		total.Bytes += p.Bytes
	}
	return total
}

func (p *Part) code(f *codec.Coder) { f.Fields(&p.Index, &p.Messages, &p.Bytes) }

func (c *Contents) code(f *codec.Coder) {
	taken, pause := c.Taken.UnixMilli(), c.Pause.Microseconds()
	f.Fields(&c.ClusterID, &taken, &pause, codec.List(&c.Partitions, (*Part).code))
	if f.Reading() {
		c.Taken, c.Pause = time.UnixMilli(taken), time.Duration(pause)*time.Microsecond
	}
}

func header(version uint32) []byte {
	h := le.AppendUint32([]byte(magic), version)
	return le.AppendUint32(h, crc32.Checksum(h, castagnoli))
}

// writer writes a backup's frames, and hashes them for the seal.
type writer struct {
	frameWriter
	hash hash.Hash
}

func newWriter(out io.Writer, version format.Version, c *Contents) (*writer, error) {
	w := &writer{hash: sha256.New()}
	w.out = io.MultiWriter(w.hash, out)
	if _, err := w.out.Write(header(uint32(version))); err != nil {
		return nil, err
	}
	return w, w.sectionOf(codec.Append(nil, c.code))
}

func (w *writer) seal() error { return w.write(frameSeal, w.hash.Sum(nil)) }

// reader is the counterpart of writer.
type reader struct {
	frameReader
	hash     hash.Hash
	contents Contents
}

func newReader(in io.Reader) (*reader, error) {
	r := &reader{hash: sha256.New()}
	r.in = io.TeeReader(in, r.hash)
	if err := r.readHeader(); err != nil {
		return nil, err
	}
	data, err := r.section().all(maxContentsSize)
	if err != nil {
		return nil, err
	}
	table := codec.NewReader(data) // what follows the known fields is ignored
	if table.Fields(r.contents.code); table.Err() != nil {
		return nil, r.damaged("its table of contents: %v", table.Err())
	}
	return r, nil
}

func (r *reader) readHeader() error {
	err := r.fill(headerSize)
	begins := r.frame[:min(len(r.frame), len(magic))]
	switch {
	case err != nil && !errors.Is(err, ErrTruncated):
		return err
	case len(begins) == 0 || string(begins) != magic[:len(begins)]:
		return fmt.Errorf("%w: %s", ErrNotBackup, identify(r.frame))
	case err != nil:
		return err
	}
	switch found := le.Uint32(r.frame[len(magic):]); {
	case found == 0 || !bytes.Equal(r.frame, header(found)):
		return r.damaged("checksum mismatch in the header")
	case found > uint32(format.Latest):
		return fmt.Errorf("%w: it has version %d, and this release reads %d", ErrNewer, found, format.Latest)
	}
	return nil
}

// identify says what a stream that is no backup may be, from its first bytes.
func identify(start []byte) string {
	for _, packed := range []struct{ magic, tool string }{
		{"\x1f\x8b", "gzip"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"\xfd7zXZ", "xz"}, {"BZh", "bzip2"}, {"PK\x03\x04", "zip"},
	} {
		if bytes.HasPrefix(start, []byte(packed.magic)) {
			return fmt.Sprintf("it is packed with %s, so unpack it first", packed.tool)
		}
	}
	switch {
	case len(start) == 0:
		return "it is empty"
	case bytes.Contains(bytes.ReplaceAll(start, []byte{0}, nil), []byte("QUORATEB")):
		return "it was one, but has been changed as if it were text; copy it again in binary mode"
	}
	return "it does not begin as one"
}

// finish checks the seal, and that nothing follows it.
func (r *reader) finish() error {
	sum := r.hash.Sum(nil)
	switch kind, sealed, err := r.next(); {
	case err != nil:
		return err
	case kind != frameSeal:
		return r.damaged("a frame is missing or out of place")
	case !bytes.Equal(sealed, sum):
		return r.damaged("the checksum of the whole does not match")
	}
	r.start = r.offset
	switch err := r.fill(1); {
	case err == nil:
		return r.damaged("something follows its end")
	case !errors.Is(err, ErrTruncated):
		return err
	}
	return nil
}

// Progress is told, from time to time, how many bytes of bodies have passed. It may be nil.
type Progress func(done, total uint64)

// meter counts bytes towards a Progress.
type meter struct {
	report      Progress
	done, total uint64
}

func (m *meter) add(n int) {
	if m.done += uint64(n); m.report != nil {
		m.report(m.done, m.total)
	}
}

// Scan reads a backup to its end in constant memory, and checks its checksums
// and its structure. Check also looks inside.
func Scan(in io.Reader, progress Progress) (Contents, error) {
	r, err := newReader(in)
	if err != nil {
		return Contents{}, err
	}
	for range 1 + len(r.contents.Partitions) {
		if err := r.section().skip(); err != nil {
			return Contents{}, err
		}
	}
	m := meter{report: progress, total: r.contents.Total().Bytes}
	for range r.contents.Partitions {
		if err := r.section().each(func(p []byte) error { m.add(len(p)); return nil }); err != nil {
			return Contents{}, err
		}
	}
	return r.contents, r.finish()
}
