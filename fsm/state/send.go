package state

import (
	"hash/fnv"
	"iter"
	"math/bits"

	"github.com/quoratemq/quorate/fsm/codec"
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
	// Transfer is set when another partition's outbox sends the message.
	Transfer Transfer
	// ClientID is the publisher's, for durable subscriptions with NoLocal.
	ClientID string
	// NoSpace means that the leader left Data out; see Refuse.
	NoSpace bool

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
	hasTimes = 1 << iota
	hasGroup
	hasTransaction
	hasNumbering
	hasTransfer
	hasClientID
	hasNoSpace
	allSendParts = hasNoSpace<<1 - 1
)

func (*Send) kind() byte { return kindSend }

func (c *Send) append(dst []byte) []byte {
	dst = codec.AppendWord(append(appendDestination(dst, c.Destination), c.Priority), c.Fingerprint)
	parts := len(dst)
	dst = append(dst, 0)
	if c.Expires != 0 || c.Due != 0 {
		dst[parts] |= hasTimes
		dst = codec.AppendInt(codec.AppendInt(dst, c.Expires), c.Due)
	}
	if c.Group != 0 {
		dst[parts] |= hasGroup
		dst = codec.AppendUint(dst, uint64(c.Group))
	}
	if c.Transaction != 0 {
		dst[parts] |= hasTransaction
		dst = codec.AppendWord(dst, c.Transaction)
	}
	if c.Numbering.Sequence != 0 {
		dst[parts] |= hasNumbering
		dst = c.Numbering.append(dst)
	}
	if c.Transfer.Position != 0 {
		dst[parts] |= hasTransfer
		dst = c.Transfer.append(dst)
	}
	if c.ClientID != "" {
		dst[parts] |= hasClientID
		dst = codec.AppendString(dst, c.ClientID)
	}
	if c.NoSpace {
		dst[parts] |= hasNoSpace
	}
	return append(dst, c.Data...)
}

func (c *Send) read(r *codec.Reader) {
	c.Destination, c.Priority, c.Fingerprint = readDestination(r), r.Byte(), r.Word()
	parts := r.Byte()
	if c.Priority >= Priorities || parts > allSendParts {
		r.Fail("bad priority or flags")
	}
	if bits.OnesCount8(parts&(hasTransaction|hasNumbering|hasTransfer)) > 1 {
		r.Fail("a send is at most one of transacted, numbered and transferred")
	}
	if parts&hasTransfer != 0 && (c.Destination.Kind != message.Queue || c.Destination.Temporary()) {
		r.Fail("a transfer needs a lasting queue")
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
	if parts&hasTransfer != 0 {
		c.Transfer = readTransfer(r)
	}
	if parts&hasClientID != 0 {
		c.ClientID = r.Text()
	}
	c.NoSpace, c.Data = parts&hasNoSpace != 0, r.Next(r.Len())
}

func (c *Send) apply(s *State, call invocation) Result {
	parts := call.conn.chunks
	call.conn.chunks = nil
	var status Status
	switch {
	case c.Transfer.Position != 0:
		status = s.receiveTransfer(c, func() Status { return c.store(s, call, parts) })
	case c.Numbering.Sequence != 0:
		status = s.storeOnce(call.conn.client, c, func() Status { return c.store(s, call, parts) })
	default:
		status = c.store(s, call, parts)
	}
	return Result{Status: status}
}

func (c *Send) store(s *State, call invocation, parts []Ref) Status {
	tx := call.conn.transaction(c.Transaction)
	switch {
	case len(parts) > maxChunks:
		return tx.doom(Malformed)
	case c.NoSpace || lacksData(parts):
		return tx.doom(NoSpace)
	case s.missing(c.Destination):
		if tx != nil {
			// As if the transaction had committed just before the destination went.
			return OK
		}
		return NoDestination
	}
	r := Record{
		Place: placeOf(c.Priority, 0), Body: call.tail(len(c.Data)),
		Fingerprint: c.Fingerprint, Expires: max(c.Expires, 0), Group: c.Group,
	}
	if len(parts) > 0 {
		r.flags = flagChunked
	}
	put := func(q *queue) {
		s.retain(r, parts)
		if tx != nil {
			tx.sends = append(tx.sends, scheduled{due: c.Due, queue: q.id, record: r})
		} else {
			s.enqueue(q, r, c.Due)
		}
	}
	if c.Destination.Kind == message.Queue {
		put(s.namedQueue(c.Destination.Name))
		return OK
	}
	published := publication{data: c.Data, connection: call.conn.client.id, clientID: c.ClientID}
	for q := range s.subscribers(c.Destination) {
		if q.subscription.selects(&published) {
			put(q)
		}
	}
	return OK
}

// Chunk carries a later part of the message that the connection's next Send completes.
type Chunk struct{ Data []byte }

func (*Chunk) kind() byte                 { return kindChunk }
func (c *Chunk) append(dst []byte) []byte { return append(dst, c.Data...) }
func (c *Chunk) read(r *codec.Reader)     { c.Data = r.Next(r.Len()) }

func (c *Chunk) apply(_ *State, call invocation) Result {
	if len(call.conn.chunks) <= maxChunks {
		call.conn.chunks = append(call.conn.chunks, call.tail(len(c.Data)))
	}
	return Result{}
}

// AppendSend encodes the commands that store m, with c saying where and how:
// one Send, after as many Chunks as m needs.
func AppendSend(commands [][]byte, handle uint64, c Send, m *message.Message) [][]byte {
	const envelope = 192 // a guess at the fixed fields, to spare a second allocation
	c.Describe(m)
	size := envelope + 2*len(c.Destination.Name) + 32*len(m.Properties) + min(len(m.Body), ChunkSize)
	first := AppendCommand(make([]byte, 0, size), handle, &c)
	start := len(first)
	first = m.AppendHead(first)
	room := min(len(m.Body), max(ChunkSize-(len(first)-start), 0))
	for rest := m.Body[room:]; len(rest) > 0; {
		n := min(len(rest), ChunkSize)
		commands = append(commands, AppendCommand(make([]byte, 0, n+16), handle, &Chunk{Data: rest[:n]}))
		rest = rest[n:]
	}
	return append(commands, append(first, m.Body[:room]...))
}

// Feeds yields the queues that an encoded command may put a ready message in,
// so that a leader can deliver it in the same entry.
func (s *State) Feeds(command []byte) iter.Seq[QueueID] {
	return func(yield func(QueueID) bool) {
		r := codec.NewReader(command)
		if r.Byte() != kindSend {
			return
		}
		r.Uint()
		kind, name := message.DestinationKind(r.Byte()), r.Bytes()
		if kind == message.Queue {
			if q := s.named[string(name)]; q != nil {
				yield(q.id)
			}
			return
		}
		for q := range s.subscribers(message.Destination{Kind: kind, Name: string(name)}) {
			if !yield(q.id) {
				return
			}
		}
	}
}
