package consensus

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"

	msgpack "github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/fsm/codec"
)

// A message is encoded as:
//
//	version  1 byte
//	kind     1 byte
//	length   2 bytes, big-endian, of the head
//	head     the fields of message in order, then each entry's term, type and size,
//	         then in a reply the clock and the headroom
//	data     of each entry
//
// A snapshot's bytes follow its message. A reader ignores the end of a head that is longer than it expects, so
// fields can be added within a version.
const (
	wireVersion = 1
	prefixSize  = 4

	maxNodeID        = 255
	maxAppendEntries = 1024
	maxAppendBytes   = MaxEntrySize
	maxConfiguration = 32 << 10
	maxErrorText     = 1 << 10

	// Up to inlineBytes of data are copied behind the head, so that a small append is one write even on a
	// connection without vectored writes, such as TLS.
	inlineBytes = 8 << 10
)

type kind uint8

const (
	kindHeartbeat kind = iota + 1
	kindAppend
	kindPreVote
	kindVote
	kindSnapshot
	kindTimeoutNow // the leader of term asks the receiver to campaign at once
	kindBodies     // announces the bodies of the snapshot at index; they follow the reply, and get a second one
	kindReply
	kindError
	kindKeepalive // the snapshot is still being installed; a reply will follow
)

// message is any request or reply. A field that a kind has no use for is zero,
// which costs a byte.
type message struct {
	kind kind
	from string
	term uint64
	// index and logTerm name an entry: the one before an append, or the last of
	// a candidate or a snapshot. A reply has the last index of its sender.
	index   uint64
	logTerm uint64
	commit  uint64
	ok      bool      // a reply: success, or the vote is granted
	urgent  bool      // a vote: grant it despite a known leader; a reply: retry without back-off
	disk    DiskState // a reply: its sender's

	size               int64 // of a snapshot
	configurationIndex uint64
	detail             []byte // a snapshot's configuration, or an error's text

	entries []*raft.Log // consecutive, from index+1

	clock    int64 // a reply: its sender's time of day, in Unix milliseconds
	headroom int64 // a reply: that of its sender's disk
}

// encode returns the message's bytes. The first buffer is built on scratch;
// the others are the entries' own data.
func (m *message) encode(scratch []byte) net.Buffers {
	b := scratch[:0]
	b = append(b, wireVersion, byte(m.kind), 0, 0)
	b = codec.AppendString(b, m.from)
	b = codec.AppendUint(b, m.term)
	b = codec.AppendUint(b, m.index)
	b = codec.AppendUint(b, m.logTerm)
	b = codec.AppendUint(b, m.commit)
	b = codec.AppendBool(b, m.ok)
	b = codec.AppendBool(b, m.urgent)
	b = append(b, byte(m.disk))
	b = codec.AppendInt(b, m.size)
	b = codec.AppendUint(b, m.configurationIndex)
	b = codec.AppendBytes(b, m.detail)
	b = codec.AppendCount(b, len(m.entries))
	for _, entry := range m.entries {
		b = codec.AppendUint(b, entry.Term)
		b = append(b, byte(entry.Type))
		b = codec.AppendCount(b, len(entry.Data))
	}
	if m.kind == kindReply {
		b = codec.AppendInt(codec.AppendInt(b, m.clock), m.headroom)
	}
	binary.BigEndian.PutUint16(b[2:], uint16(len(b)-prefixSize))

	rest := m.entries
	for len(rest) > 0 && len(b)+len(rest[0].Data) <= inlineBytes {
		b = append(b, rest[0].Data...)
		rest = rest[1:]
	}
	buffers := append(make(net.Buffers, 0, 1+len(rest)), b)
	for _, entry := range rest {
		if len(entry.Data) > 0 {
			buffers = append(buffers, entry.Data)
		}
	}
	return buffers
}

// readMessage reads one message. It checks every size before it allocates, and
// refuses whatever would make raft panic.
// admit, unless it is nil, is called before any data of entries is read, with the size of all.
func readMessage(r io.Reader, admit func(size int) error) (*message, error) {
	var prefix [prefixSize]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	if prefix[0] != wireVersion {
		return nil, fmt.Errorf("%w: the peer speaks version %d of the Raft encoding, this node %d",
			codec.ErrMalformed, prefix[0], wireVersion)
	}
	head := make([]byte, binary.BigEndian.Uint16(prefix[2:]))
	if _, err := io.ReadFull(r, head); err != nil {
		return nil, err
	}
	fields := codec.NewReader(head)
	m := decodeFields(kind(prefix[1]), fields)
	sizes, total := m.decodeEntries(fields)
	if m.kind == kindReply {
		m.clock, m.headroom = fields.Int(), fields.Int()
	}
	if err := fields.Err(); err != nil {
		return nil, err
	}
	if admit != nil && total > 0 {
		if err := admit(int(total)); err != nil {
			return nil, err
		}
	}
	for i, entry := range m.entries {
		if sizes[i] > 0 {
			entry.Data = make([]byte, sizes[i])
		}
		if _, err := io.ReadFull(r, entry.Data); err != nil {
			return nil, err
		}
		if entry.Type == raft.LogConfiguration && !isConfiguration(entry.Data) {
			return nil, fmt.Errorf("%w: entry %d is not a configuration", codec.ErrMalformed, entry.Index)
		}
	}
	return m, nil
}

func decodeFields(k kind, r *codec.Reader) *message {
	m := &message{
		kind: k, from: r.Text(), term: r.Uint(),
		index: r.Uint(), logTerm: r.Uint(), commit: r.Uint(),
		ok: r.Bool(), urgent: r.Bool(), disk: DiskState(r.Byte()),
		size: r.Int(), configurationIndex: r.Uint(), detail: r.Bytes(),
	}
	switch {
	case k < kindHeartbeat || k > kindKeepalive:
		r.Fail("unknown kind of message")
	case k < kindReply && checkNodeID(m.from) != nil:
		r.Fail("bad sender")
	case m.size < 0 || m.index > math.MaxInt64:
		r.Fail("number out of range")
	case k == kindSnapshot && !isConfiguration(m.detail):
		r.Fail("bad configuration")
	}
	return m
}

// decodeEntries fills in the entries but for their data, whose sizes it returns.
func (m *message) decodeEntries(r *codec.Reader) (sizes []uint32, total uint64) {
	count := r.Count()
	if count == 0 {
		return nil, 0
	}
	if m.kind != kindAppend || count > maxAppendEntries {
		r.Fail("too many entries")
		return nil, 0
	}
	entries, sizes := make([]raft.Log, count), make([]uint32, count)
	m.entries = make([]*raft.Log, count)
	for i := range entries {
		entries[i] = raft.Log{Index: m.index + 1 + uint64(i), Term: r.Uint(), Type: raft.LogType(r.Byte())}
		m.entries[i], sizes[i] = &entries[i], r.Uint32()
		switch entries[i].Type {
		case raft.LogCommand, raft.LogNoop, raft.LogBarrier, raft.LogConfiguration:
		default:
			r.Fail("unknown type of entry")
		}
		if total += uint64(sizes[i]); total > maxAppendBytes {
			r.Fail("append too large")
		}
	}
	return sizes, total
}

// isConfiguration validates an encoded configuration. It avoids raft's decoder, which allocates whatever a
// length claims and panics on bad input.
func isConfiguration(data []byte) bool {
	var handle msgpack.MsgpackHandle
	handle.ErrorIfNoField = true
	var decoded raft.Configuration
	return len(data) <= maxConfiguration && msgpack.NewDecoderBytes(data, &handle).Decode(&decoded) == nil && len(decoded.Servers) > 0
}
