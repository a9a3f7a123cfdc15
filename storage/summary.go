package storage

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"path/filepath"
	"strings"
	"sync"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/storage/vfs"
)

// A summary replaces a committed entry when the log is replayed, and is much shorter. A segment's summaries are in a
// file beside it, with its ID and salt, so they cannot be mistaken for those of another log. They are a cache: no
// manifest lists them, and if one is missing or damaged the entry itself is read.
const (
	summarySuffix = ".outline"
	// The summaries of one segment are written in about summaryWrites writes.
	summaryWrites = 32
	// maxPendingSummaries bounds the bytes that wait for a slow disk. Further summaries are dropped.
	maxPendingSummaries = 8 << 20
)

func summaryName(segment uint64) string { return fmt.Sprintf("%016x%s", segment, summarySuffix) }

func summaryHeader(segment *dataFile) header {
	return header{kind: kindSummaries, version: firstVersion, id: segment.id, salt: segment.salt}
}

// Summaries yields, in order, the summaries that are at hand for the log's entries above index.
// Each is valid until the next.
func (r *Replica) Summaries(after uint64) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		s, more := r.store, true
		for _, seg := range s.view.Load().segments {
			if !more || seg.state == segmentRetired || seg.last() <= after {
				continue
			}
			file, err := s.FS.Open(filepath.Join(s.dir, summaryName(seg.id)))
			if err != nil {
				continue
			}
			scanSummaries(file, seg.dataFile, func(index uint64, summary []byte) bool {
				if index > after && index <= seg.last() {
					after, more = index, yield(index, summary)
				}
				return more
			})
			closeQuietly(file)
		}
	}
}

// scanSummaries visits a file's summaries up to the first damage. It returns where they end, or zero if the file is
// not the segment's.
func scanSummaries(file vfs.File, segment *dataFile, visit func(index uint64, summary []byte) bool) (end int64) {
	if h, err := readHeader("", file, kindSummaries, segment.id); err != nil || h != summaryHeader(segment) {
		return 0
	}
	source := bufio.NewReaderSize(io.NewSectionReader(file, headerSize, math.MaxUint32), scanBufferSize)
	frames := frameReader{source: source, salt: segment.salt, offset: headerSize}
	for {
		end = frames.offset
		f, err := frames.next()
		if err != nil || f.kind() != frameSummary {
			return end
		}
		d := codec.NewReader(f.payload())
		if index := d.Uint(); index < segment.first || !visit(index, d.Rest()) {
			return end
		}
	}
}

// pruneSummaries deletes the summaries of segments that the snapshot covers, or that are gone.
func (s *store) pruneSummaries() {
	// Listed first, so that the view knows the segment of every file.
	entries, _ := s.FS.List(s.dir) // the next pass tries again
	v, needed := s.view.Load(), map[string]bool{}
	for _, seg := range v.segments {
		if seg.state == segmentActive || seg.state == segmentSealed && seg.last() > v.snapshotIndex() {
			needed[summaryName(seg.id)] = true
		}
	}
	for _, e := range entries {
		if strings.HasSuffix(e.Name, summarySuffix) && !needed[e.Name] {
			s.remove(filepath.Join(s.dir, e.Name))
		}
	}
}

// AddSummary saves a copy of a committed entry's summary, in the background. It never waits for the disk, and drops
// the summary if the disk fails or is too slow.
func (r *Replica) AddSummary(index uint64, summary []byte) { r.summaryWriter.add(index, summary) }

// summaryRun is the frames of some entries of one segment.
type summaryRun struct {
	segment *dataFile
	frames  []byte
}

type summaryWriter struct {
	store *store
	wake  chan struct{}
	start sync.Once // most replicas never need the writer
	done  sync.WaitGroup

	mu      sync.Mutex // guards the fields below
	pending []summaryRun
	size    int    // of the pending frames
	covered int64  // the bytes of log that they summarize
	spare   []byte // a buffer that has been written
	stopped bool

	// Only the writer goroutine uses these.
	segment *dataFile
	file    vfs.File // nil after a failure, until the next segment
	end     int64
}

func (o *summaryWriter) run() {
	for range o.wake {
		o.flush()
	}
	o.flush()
	o.leaveFile()
}

func (o *summaryWriter) stop() {
	o.mu.Lock()
	o.stopped = true
	close(o.wake)
	o.mu.Unlock()
	o.done.Wait()
}

func (o *summaryWriter) add(index uint64, summary []byte) {
	segment := o.store.view.Load().logSegment(index)
	o.mu.Lock()
	defer o.mu.Unlock()
	if segment == nil || o.stopped || o.size > maxPendingSummaries {
		return
	}
	o.start.Do(func() { o.done.Go(o.run) })
	if n := len(o.pending); n == 0 || o.pending[n-1].segment != segment {
		o.pending, o.spare = append(o.pending, summaryRun{segment: segment, frames: o.spare}), nil
	}
	run := &o.pending[len(o.pending)-1]
	start := len(run.frames)
	run.frames = append(codec.AppendUints(beginFrame(run.frames, frameSummary), index), summary...)
	finishFrame(run.frames[start:], segment.salt, nil)
	o.size += len(run.frames) - start

	n, _ := segment.position(index)
	from, to := segment.extent(n, n+1)
	if o.covered += to - from; o.covered >= o.store.SegmentBytes/summaryWrites {
		wake(o.wake)
	}
}

func (o *summaryWriter) flush() {
	o.mu.Lock()
	runs := o.pending
	o.pending, o.size, o.covered = nil, 0, 0
	o.mu.Unlock()
	for _, run := range runs {
		if err := o.write(run); err != nil {
			o.store.Logger.Debug("cannot save summaries; a restart will read the entries", "error", err)
			o.leaveFile()
		}
	}
	if len(runs) > 0 && cap(runs[0].frames) <= writeBufferSize {
		o.mu.Lock()
		o.spare = runs[0].frames[:0]
		o.mu.Unlock()
	}
}

func (o *summaryWriter) write(run summaryRun) error {
	if run.segment != o.segment {
		o.leaveFile()
		if err := o.enterFile(run.segment); err != nil {
			return err
		}
	}
	if o.file == nil {
		return nil
	}
	// An entry that is applied a second time is summarized again. Readers skip the repeat.
	err := o.file.Write(o.end, run.frames)
	o.end += int64(len(run.frames))
	return err
}

// enterFile opens a segment's file, to append to what an earlier process has left in it.
func (o *summaryWriter) enterFile(segment *dataFile) error {
	fs, path := o.store.FS, filepath.Join(o.store.dir, summaryName(segment.id))
	o.segment = segment
	file, err := fs.Open(path)
	if err != nil {
		if file, err = fs.Create(path); err != nil {
			return err
		}
	}
	o.file, o.end = file, scanSummaries(file, segment, func(uint64, []byte) bool { return true })
	if o.end == 0 {
		o.end, err = headerSize, file.Write(0, summaryHeader(segment).append(nil))
	}
	return errors.Join(err, file.Truncate(o.end))
}

// leaveFile syncs, so that a power cut loses the summaries of about one segment.
func (o *summaryWriter) leaveFile() {
	if o.file != nil {
		_ = o.file.Sync() // the log has all that is lost
		closeQuietly(o.file)
		o.file = nil
	}
}
