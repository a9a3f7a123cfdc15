package state

// Ref locates bytes inside a Raft entry. It is the same on every replica.
type Ref struct {
	Index          uint64
	Offset, Length uint32
}

// position orders the bodies in the log. No entry is as long as maxOutlined.
func (ref Ref) position() uint64 { return ref.Index*maxOutlined + uint64(ref.Offset) }

// SortKey is a message's position in its queue: lower leaves first. It is unique in the partition.
type SortKey uint64

const (
	// Priorities is the number of JMS priorities.
	Priorities = 10

	laneShift = 60
)

func placeOf(priority uint8, serial uint64) SortKey {
	return SortKey(uint64(Priorities-1-priority)<<laneShift | serial)
}

// LevelStart returns the lowest place of a lane. Lane 0 holds the highest priority.
func LevelStart(lane int) SortKey { return SortKey(lane) << laneShift }

// Level returns the lane that p is in.
func (p SortKey) Level() int { return int(p >> laneShift) }

// Serial returns the order of arrival, whatever the priority.
func (p SortKey) Serial() uint64 { return uint64(p) & (1<<laneShift - 1) }

func (p SortKey) priority() uint8 { return uint8(Priorities - 1 - p.Level()) }

func (p SortKey) key() key { return key{minor: uint64(p)} }

// Record is all that the state knows of a message in one queue. It holds no
// pointer, so the garbage collector never scans a backlog.
type Record struct {
	SortKey SortKey
	// Body is the stored message, or its first part if it is chunked.
	Body Ref
	// Fingerprint stands in for the message ID when an acknowledgement comes late.
	Fingerprint uint64
	// Expires is in epoch milliseconds; zero means never.
	Expires int64
	// Group is a hash of JMSXGroupID; zero means none.
	Group uint32
	// Deliveries counts the times that an application may have seen the message.
	Deliveries uint16
	// Failures counts the returns that were the message's own fault, up to 255.
	Failures uint8
	flags    uint8
}

const (
	// flagChunked marks a record whose further parts are in State.chunked.
	flagChunked = 1 << iota
	// flagReturned marks a record that has an entry in its queue's returned index.
	flagReturned
	// flagTransient marks a message that is not persistent.
	flagTransient
	// flagNoted marks a record whose topic is in State.topicNotes.
	flagNoted
)

// Transient reports whether the message is not persistent.
func (r Record) Transient() bool { return r.flags&flagTransient != 0 }

func (r Record) key() key { return r.SortKey.key() }

// chunkedBody is the rest of a message that spans several commands.
type chunkedBody struct {
	parts []Ref
	users int
}

// Parts returns what follows r.Body in a chunked message, or nil. The slice never changes.
func (x *Bodies) Parts(r Record) []Ref {
	s := (*State)(x)
	if r.flags&flagChunked == 0 {
		return nil
	}
	return s.chunked[r.Body].parts
}

func (s *State) size(r Record) uint64 {
	n := uint64(r.Body.Length)
	for _, part := range s.Bodies.Parts(r) {
		n += uint64(part.Length)
	}
	return n
}

// retain is called for each new record and release for each that ends.
func (s *State) retain(r Record, parts []Ref) {
	if r.flags&flagChunked == 0 {
		return
	}
	if s.chunked[r.Body] == nil {
		s.chunked[r.Body] = &chunkedBody{parts: parts}
	}
	s.chunked[r.Body].users++
}

func (s *State) release(r Record) {
	if r.flags&flagNoted != 0 {
		s.releaseTopicNote(r)
	}
	if r.flags&flagChunked == 0 {
		return
	}
	body := s.chunked[r.Body]
	if body.users--; body.users == 0 {
		delete(s.chunked, r.Body)
	}
}
