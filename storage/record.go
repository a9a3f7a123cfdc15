package storage

import (
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/fsm/codec"
)

// record is what one file holds for one index: a whole entry in a segment, or
// an entry's live ranges in a pack. Its bytes are never modified.
type record struct {
	liveEntry  // no spans for a whole entry
	term       uint64
	appendedAt int64 // Unix nanoseconds; 0 for none
	logType    raft.LogType
	data       []byte
	extensions []byte
}

func recordOf(l *raft.Log) record {
	r := record{term: l.Term, logType: l.Type, data: l.Data, extensions: l.Extensions}
	r.index = l.Index
	if !l.AppendedAt.IsZero() {
		r.appendedAt = l.AppendedAt.UnixNano()
	}
	return r
}

func (r *record) toLog(out *raft.Log) {
	*out = raft.Log{Index: r.index, Term: r.term, Type: r.logType, Data: r.data, Extensions: r.extensions}
	if r.appendedAt != 0 {
		out.AppendedAt = time.Unix(0, r.appendedAt)
	}
}

// slice returns the bytes of ref, if the record holds them all.
func (r *record) slice(ref Ref) ([]byte, bool) {
	start, ok := ref.Offset, true
	if len(r.spans) > 0 {
		start, ok = r.locate(ref)
	}
	end := uint64(start) + uint64(ref.Length)
	if !ok || end > uint64(len(r.data)) {
		return nil, false
	}
	return r.data[start:end:end], true
}

// appendEntryHead appends an entry's payload up to its Data, which runs to the end of the frame.
func (r *record) appendEntryHead(dst []byte) []byte {
	dst = codec.AppendUints(dst, r.index, r.term, uint64(r.logType), uint64(r.appendedAt))
	return codec.AppendBytes(dst, r.extensions)
}

func parseEntry(payload []byte) (record, bool) {
	d := codec.NewReader(payload)
	var r record
	r.index, r.term = d.Uint(), d.Uint()
	r.logType, r.appendedAt = raft.LogType(d.UpTo(255)), int64(d.Uint())
	if extensions := d.Bytes(); len(extensions) > 0 {
		r.extensions = extensions
	}
	if d.Len() > 0 {
		r.data = d.Rest()
	}
	return r, d.Err() == nil
}

func parseBody(payload []byte) (record, bool) {
	d := codec.NewReader(payload)
	var r record
	r.decode(d)
	r.data = d.Rest()
	return r, d.Err() == nil && len(r.data) == int(r.liveBytes())
}

// checkAppend refuses entries that are too large or do not continue a log that
// ends at last. An empty log, with last 0, may start anywhere.
func checkAppend(last uint64, logs []*raft.Log) error {
	const entryOverhead = 64
	total := 0
	for _, l := range logs {
		if l.Index == 0 || l.Index > maxIndex || (last != 0 && l.Index != last+1) {
			return fmt.Errorf("cannot append entry %d after entry %d", l.Index, last)
		}
		size := len(l.Data) + len(l.Extensions)
		if size > MaxEntrySize {
			return fmt.Errorf("entry %d has %d bytes; the limit is %d", l.Index, size, MaxEntrySize)
		}
		last, total = l.Index, total+entryOverhead+size
	}
	if total > maxBatchBytes {
		return fmt.Errorf("cannot append %d bytes at once; the limit is %d", total, maxBatchBytes)
	}
	return nil
}
