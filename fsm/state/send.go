package state

import (
	"hash/fnv"
	"math/bits"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/dedup"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

const (
	// ChunkSize is the most message data that one command carries. The head of
	// any message fits in it, so selectors never need a second part.
	ChunkSize = message.MaxHeadSize + 4<<10

	maxChunks = message.MaxBodySize/ChunkSize + 2

	groupProperty = "JMSXGroupID"
)

// Send stores a message in a queue, or in every subscription to a topic that
// selects it. It repeats the few headers that a queue needs, so that applying
// it need not decode the message.
type Send struct {
	Destination message.Destination
	Priority    uint8
	Fingerprint uint64
	Group       uint32
	// Expires and Due are in epoch milliseconds; zero means never and at once.
	Expires, Due int64

	// Transaction, if not zero, stages the message under that serial.
	Transaction uint64
	// Numbering makes a client's resend harmless.
	Numbering Numbering
	// Resent says that the client has sent it before, under the same number.
	Resent bool
	// Forward is set when another partition's outbox sends the message.
	Forward Forward
	// ClientID is the publisher's, for durable subscriptions with NoLocal.
	ClientID string
	// DuplicateID, if not zero, is a duplicate key that the sender gave, whatever duplicate_key says.
	DuplicateID DuplicateID
	// CanWait says that the node will send it again if it is Blocked. It is not for transactions.
	CanWait bool
	// Unwatched says that the sender does not wait for the outcome, so a refusal is counted as a drop.
	Unwatched bool
	// NoSpace and Duplicate mean that the leader left Data out; see StripData and StripDuplicate.
	NoSpace, Duplicate bool
	// TooCostly means that too; see RefuseAsTooCostly.
	TooCostly bool

	// Data is the stored message, or its start if Chunk commands have brought the rest.
	// It is encoded last and without a length, so a caller may append more to the command.
	Data []byte
}

// Describe fills in the headers that Send repeats.
func (c *Send) Describe(m *message.Message) {
	c.Priority, c.Fingerprint = m.Priority, m.ID.Fingerprint()
	c.Expires, c.Due = m.Expiration, m.DeliveryTime
	if id, ok := m.Properties.Get(groupProperty); ok && id.Kind() == message.StringKind && id.Text() != "" {
		// A collision merely makes two groups share a consumer.
		hash := fnv.New32a()
		_, _ = hash.Write([]byte(id.Text()))
		c.Group = max(hash.Sum32(), 1)
	}
}

// The optional parts of an encoded Send.
const (
	hasTimes uint64 = 1 << iota
	hasGroup
	hasTransaction
	hasNumbering
	hasForward
	hasClientID
	hasCanWait
	hasNoSpace
	hasDuplicate
	hasUnwatched
	hasDuplicateID
	hasTooCostly
	hasResent
	hasProducer
	allSendParts = hasProducer<<1 - 1
)

func (*Send) kind() byte            { return kindSend }
func (c *Send) code(f *codec.Coder) { c.read(f.In) }

func (c *Send) append(dst []byte) []byte {
	parts := codec.FlagIf(c.Expires != 0 || c.Due != 0, hasTimes) | codec.FlagIf(c.Group != 0, hasGroup) |
		codec.FlagIf(c.Transaction != 0, hasTransaction) | codec.FlagIf(c.Numbering.Sequence != 0, hasNumbering) |
		codec.FlagIf(c.Forward.Position != 0, hasForward) | codec.FlagIf(c.ClientID != "", hasClientID) |
		codec.FlagIf(c.CanWait, hasCanWait) | codec.FlagIf(c.NoSpace, hasNoSpace) | codec.FlagIf(c.Duplicate, hasDuplicate) |
		codec.FlagIf(c.Unwatched, hasUnwatched) | codec.FlagIf(c.DuplicateID != DuplicateID{}, hasDuplicateID) |
		codec.FlagIf(c.TooCostly, hasTooCostly) | codec.FlagIf(c.Resent, hasResent) | codec.FlagIf(c.Numbering.Producer != ProducerID{}, hasProducer)
	dst = codec.AppendWord(append(c.Destination.Append(dst), c.Priority), c.Fingerprint)
	dst = codec.AppendUint(dst, parts)
	if parts&hasTimes != 0 {
		dst = codec.AppendInt(codec.AppendInt(dst, c.Expires), c.Due)
	}
	if parts&hasGroup != 0 {
		dst = codec.AppendUint(dst, uint64(c.Group))
	}
	if parts&hasTransaction != 0 {
		dst = codec.AppendWord(dst, c.Transaction)
	}
	if parts&hasNumbering != 0 {
		dst = c.Numbering.append(dst)
	}
	if parts&hasForward != 0 {
		dst = c.Forward.append(dst)
	}
	if parts&hasClientID != 0 {
		dst = codec.AppendString(dst, c.ClientID)
	}
	if parts&hasDuplicateID != 0 {
		dst = c.DuplicateID.Append(dst)
	}
	if parts&hasProducer != 0 {
		dst = c.Numbering.Producer.Append(dst)
	}
	return append(dst, c.Data...)
}

func (c *Send) read(r *codec.Reader) {
	c.Destination, c.Priority, c.Fingerprint = message.RereadDestination(r, c.Destination.Name), r.Byte(), r.Word()
	parts := r.Uint()
	if c.Priority >= Priorities || parts > allSendParts {
		r.Fail("bad priority or flags")
	}
	if bits.OnesCount64(parts&(hasTransaction|hasNumbering|hasForward)) > 1 {
		r.Fail("a send is at most one of transacted, numbered and forwarded")
	}
	if parts&hasCanWait != 0 && parts&(hasTransaction|hasForward) != 0 {
		r.Fail("a transacted or forwarded send cannot wait")
	}
	if parts&hasTimes != 0 {
		c.Expires, c.Due = r.Int(), r.Int()
	}
	if parts&hasGroup != 0 {
		c.Group = r.Uint32()
	}
	if parts&hasTransaction != 0 {
		c.Transaction = r.Word()
	}
	if parts&hasNumbering != 0 {
		c.Numbering = readNumbering(r)
	}
	if parts&hasForward != 0 {
		if c.Forward = readForward(r); c.Forward.Position == 0 || !c.address().Receives() {
			r.Fail("a forwarded send needs a position and a lasting destination")
		}
	}
	if parts&hasClientID != 0 {
		c.ClientID = r.Text()
	}
	if parts&hasDuplicateID != 0 {
		r.Require(format.V2)
		if c.DuplicateID = dedup.ReadDigest(r); c.DuplicateID == (DuplicateID{}) || parts&hasForward != 0 {
			r.Fail("a duplicate ID is not zero, and not for a forwarded send")
		}
	}
	if parts&hasProducer != 0 {
		r.Require(format.V2)
		if c.Numbering.Producer = dedup.ReadDigest(r); c.Numbering.Producer == (ProducerID{}) || parts&hasNumbering == 0 {
			r.Fail("a producer's ID is not zero, and only for a numbered send")
		}
	}
	c.CanWait, c.NoSpace, c.Duplicate = parts&hasCanWait != 0, parts&hasNoSpace != 0, parts&hasDuplicate != 0
	c.Unwatched, c.TooCostly, c.Resent = parts&hasUnwatched != 0, parts&hasTooCostly != 0, parts&hasResent != 0
	if c.Unwatched || c.TooCostly || c.Resent {
		r.Require(format.V2)
	}
	c.Data = r.Next(r.Len())
}

// Chunk carries a later part of the message that the connection's next Send completes.
type Chunk struct{ Data []byte }

func (*Chunk) kind() byte                 { return kindChunk }
func (c *Chunk) code(f *codec.Coder)      { c.Data = f.In.Next(f.In.Len()) }
func (c *Chunk) append(dst []byte) []byte { return append(dst, c.Data...) }

func (c *Chunk) apply(s *State, call invocation) Result {
	s.Bodies.noteUnread(call.tail(len(c.Data)), readNothing)
	if len(call.conn.chunks) <= maxChunks {
		call.conn.chunks = append(call.conn.chunks, call.tail(len(c.Data)))
	}
	return Result{}
}

// AddressedChunk is a Chunk that names the message's destination, so that a leader can tell whether it is refused.
type AddressedChunk struct {
	Destination message.Destination
	Chunk
}

func (*AddressedChunk) kind() byte { return kindAddressedChunk }

func (c *AddressedChunk) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(c.Destination.Code, c.Chunk.code)
}

func (c *AddressedChunk) append(dst []byte) []byte { return c.Chunk.append(c.Destination.Append(dst)) }

// SizeWith returns about the size of the one command that would store m, and seldom less.
func (c *Send) SizeWith(m *message.Message) int {
	const fixedFields = 96
	return fixedFields + len(c.Destination.Name) + len(c.Numbering.Via) + len(c.ClientID) + m.HeadSize() + len(m.Body)
}

// AppendWithHead encodes the command that stores m, but for the body, which follows as it is.
// The head and the body together must not pass ChunkSize.
func (c *Send) AppendWithHead(dst []byte, handle uint64, m *message.Message) []byte {
	c.Describe(m)
	return m.AppendHead(c.append(codec.AppendUint(append(dst, kindSend), handle))) // AppendCommand would move c to the heap
}

// AppendSend encodes the commands that store m, with c saying where and how:
// one Send, after as many Chunks as m needs.
func AppendSend(commands [][]byte, handle uint64, c Send, m *message.Message) [][]byte {
	return appendSend(commands, handle, c, m, false)
}

// AppendSendInPlace is AppendSend for a caller that gives up the body. The Chunks are made in its memory.
func AppendSendInPlace(commands [][]byte, handle uint64, c Send, m *message.Message) [][]byte {
	return appendSend(commands, handle, c, m, true)
}

func appendSend(commands [][]byte, handle uint64, c Send, m *message.Message, inPlace bool) [][]byte {
	inFirst := min(len(m.Body), max(ChunkSize-m.HeadSize(), 0))
	first := append(c.AppendWithHead(make([]byte, 0, c.SizeWith(m)-len(m.Body)+inFirst), handle, m), m.Body[:inFirst]...)
	if rest := m.Body[inFirst:]; len(rest) > 0 {
		head := AppendCommand(nil, handle, &AddressedChunk{Destination: c.Destination})
		// The Chunks' heads take the room of the part that has been copied into the Send.
		inPlace = inPlace && (len(rest)/ChunkSize+1)*len(head) <= inFirst
		free := m.Body[:0]
		for data := range slices.Chunk(rest, ChunkSize) {
			if !inPlace {
				free = make([]byte, 0, len(head)+len(data))
			}
			chunk := append(append(free, head...), data...)
			commands, free = append(commands, slices.Clip(chunk)), chunk[len(chunk):]
		}
	}
	return append(commands, first)
}
