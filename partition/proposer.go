package partition

import (
	"time"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// entryBytes is where an entry is closed. Raft replicates this size best.
	entryBytes = 512 << 10
	// roundBytes bounds the commands of one round, whose entries share a sync.
	roundBytes = 4 * entryBytes
	// entrySlack is room for what an entry holds besides its commands.
	entrySlack = 256
)

// run is consecutive commands of one session.
type run struct {
	stream           *Stream
	first, confirmed uint64
	commands         [][]byte
}

// round is the entries that are proposed together.
type round struct {
	version   format.Version
	now       int64
	entries   [][]byte
	open      *state.Entry
	attaching int // how many attach requests this round's commit vouches for
}

// entry returns the entry to add to, starting one with room for size bytes if need be.
func (r *round) entry(size int) *state.Entry {
	if r.open != nil && len(r.open.Bytes()) >= entryBytes {
		r.seal()
	}
	if r.open == nil {
		r.open = state.NewVersionedEntry(r.version, r.now, size+entrySlack)
	}
	return r.open
}

func (r *round) seal() {
	if r.open != nil {
		r.entries, r.open = append(r.entries, r.open.Bytes()), nil
	}
}

// compose gathers what is waiting into a round, as far as the stride allows. The round may be empty.
func (l *Leader) compose(now time.Time) *round {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	r := &round{version: l.version, now: l.term.Wall(now).UnixMilli(), attaching: len(l.attaching)}
	if l.resigned {
		return r
	}
	l.muster.propose()
	l.packCommands(r)
	for _, request := range l.attaching {
		// A node that has its session still waits for a commit, even an empty one.
		if entry := r.entry(0); request.Session == 0 {
			request.Session = newSessionID()
			entry.OpenSession(request.Session, request.Node)
		}
	}
	for _, id := range l.lapsed {
		r.entry(0).ExpireSession(id)
	}
	if l.sweepDue {
		r.entry(0).Cleanup()
	}
	for route, position := range l.transferred {
		r.entry(0).Forwarded(route, position)
		delete(l.transferred, route)
	}
	l.lapsed, l.sweepDue = nil, false
	l.packOperations(r)
	if at, ok := l.p.state.NextDue(); ok && at <= r.now {
		r.entry(0)
	}
	l.dispatch(r, now)
	r.seal()
	return r
}

// packCommands moves commands from the inbox into the round, in the order they came.
func (l *Leader) packCommands(r *round) {
	packed, limit := 0, l.stride.limit()
	for len(l.inbox) > 0 && packed < limit {
		entry := r.entry(l.nextEntrySize(min(limit-packed, entryBytes)))
		head := &l.inbox[0]
		n, size := 0, 0
		for room := min(limit-packed, entryBytes-len(entry.Bytes())); n < len(head.commands) && size < room; n++ {
			size += len(head.commands[n])
			for queue := range l.p.state.Queues.FedBy(head.commands[n]) {
				l.expect(queue)
			}
		}
		entry.Commands(head.stream.session, head.first, head.confirmed, l.admit(head.commands[:n], r.now))
		packed += size
		head.stream.queued -= size
		if head.first, head.commands = head.first+uint64(n), head.commands[n:]; len(head.commands) == 0 {
			*head = run{}
			l.inbox = l.inbox[1:]
		}
	}
	l.stride.propose(packed)
}

// nextEntrySize estimates a new entry, so that it is allocated once and wastes little in the log's cache.
func (l *Leader) nextEntrySize(limit int) int {
	const perRun, perCommand = 32, 3
	size := 0
	for _, waiting := range l.inbox {
		size += perRun
		for _, command := range waiting.commands {
			if size += len(command) + perCommand; size >= limit {
				return size + limit/64
			}
		}
	}
	return size
}

// conclude follows a round's commit. If the next is due at some time, it returns how long that is, up to limit.
func (l *Leader) conclude(r *round, began time.Time, limit time.Duration) (wait time.Duration, ok bool) {
	l.p.mu.Lock()
	defer l.p.mu.Unlock()
	if l.resigned {
		return 0, false
	}
	for _, request := range l.attaching[:r.attaching] {
		stream, err := l.attach(request.Attachment)
		request.answer <- attachAnswer{stream: stream, err: err}
	}
	l.attaching = l.attaching[r.attaching:]
	if len(r.entries) > 0 {
		l.capacityWaits.announce(l.p.state)
	}
	now := time.Now()
	l.stride.commit(now.Sub(began))
	if patience := l.muster.patience(now.Sub(began)); patience > 0 {
		select {
		case <-l.wake: // whatever asked for a round gets the next
		default:
		}
		return patience, true
	}
	if len(l.inbox)+len(l.dirty)+len(l.operations) > 0 {
		signal(l.wake)
	}
	at, ok := l.p.state.NextDue()
	return time.Duration(min(max(at-l.term.Wall(now).UnixMilli(), 0), limit.Milliseconds())) * time.Millisecond, ok
}
