package partition

import (
	"math/rand/v2"
	"time"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/groupcommit"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
)

// entrySlack is space for what an entry holds besides its commands.
const entrySlack = 256

// commandRun is consecutive commands of one session.
type commandRun struct {
	stream           *Stream
	first, confirmed uint64
	commands         [][]byte
}

// round is one group commit: the entries that are proposed together and share a sync.
type round struct {
	version   format.Version
	now       int64
	entries   [][]byte
	open      *state.Entry
	attaching int     // how many attach requests are answered once this round commits
	drained   []drain // are answered then too
}

// entry returns the entry to add to. If need be it starts one, with capacity for size bytes.
func (r *round) entry(size int) *state.Entry {
	if r.open != nil && len(r.open.Bytes()) >= groupcommit.EntryBytes {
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

// buildRound packs what is waiting into a round, up to the batch size. The round may be empty.
func (l *Leader) buildRound(now time.Time) *round {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &round{version: l.version, now: l.term.Wall(now).UnixMilli(), attaching: len(l.attaching)}
	if l.steppedDown {
		return r
	}
	l.linger.Proposed()
	l.packCommands(r, now)
	for _, request := range l.attaching {
		// A node that has its session still waits for a commit, even an empty one.
		if entry := r.entry(0); request.Session == 0 {
			request.Session = state.SessionID(max(rand.Uint64(), 1))
			entry.OpenSession(request.Session, request.Node)
		}
	}
	for _, id := range l.expired {
		r.entry(0).ExpireSession(id)
	}
	if l.cleanupDue {
		r.entry(0).Cleanup()
	}
	for route, position := range l.forwarded {
		r.entry(0).Forwarded(route, position)
		delete(l.forwarded, route)
	}
	l.expired, l.cleanupDue = nil, false
	l.packOperations(r)
	if at, ok := l.state.NextDue(); ok && at <= r.now {
		r.entry(0) // even an empty entry advances the state's time, which releases and expires messages
	}
	l.dispatcher.dispatch(r, now)
	r.drained, l.dispatcher.drained = l.dispatcher.drained, nil
	r.seal()
	return r
}

// packCommands moves commands from the inbox into the round, in the order they came.
func (l *Leader) packCommands(r *round, now time.Time) {
	packed, limit := 0, l.sizer.Limit()
	if l.config.Memory.Tight(memory.Proposals) {
		limit = memory.Small // a round cannot wait for memory, since rounds are what frees it
	}
	l.pacer.startRound()
	for len(l.inbox) > 0 && packed < limit && !l.pacer.mustWait(l.inbox[0].commands[0]) {
		entry := r.entry(l.nextEntrySize(min(limit-packed, groupcommit.EntryBytes)))
		head := &l.inbox[0]
		n, size := 0, 0
		for space := min(limit-packed, groupcommit.EntryBytes-len(entry.Bytes())); n < len(head.commands) && size < space && !l.pacer.mustWait(head.commands[n]); n++ {
			l.pacer.note(head.commands[n])
			size += len(head.commands[n])
		}
		commands := l.stripBodies(head.commands[:n], r.now)
		for i, command := range commands {
			var fed []state.QueueID
			commands[i], fed = l.pacer.admit(head.stream.session, command, now)
			for _, queue := range fed {
				l.dispatcher.expect(queue)
			}
		}
		entry.Commands(head.stream.session, head.first, head.confirmed, commands)
		packed += size
		head.stream.queued -= size
		if head.first, head.commands = head.first+uint64(n), head.commands[n:]; len(head.commands) == 0 {
			*head = commandRun{}
			l.inbox = l.inbox[1:]
		}
	}
	l.sizer.Proposed(packed)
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

// finishRound follows a round's commit. If the next round is due at some time, at the end of a linger or for a
// scheduled message, it returns how long that is, up to limit.
func (l *Leader) finishRound(r *round, began time.Time, limit time.Duration) (wait time.Duration, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.steppedDown {
		return 0, false
	}
	for _, request := range l.attaching[:r.attaching] {
		stream, err := l.attach(request.Attachment)
		request.answer <- attachAnswer{stream: stream, err: err}
	}
	l.attaching = l.attaching[r.attaching:]
	for _, d := range r.drained {
		if s := l.streams[d.consumer.Session]; s != nil {
			s.pushDrained(d)
		}
	}
	if len(r.entries) > 0 {
		l.capacityWaits.announce(l.state)
	}
	now := time.Now()
	l.sizer.Committed(now.Sub(began))
	if wait = l.linger.Committed(now.Sub(began)); wait > 0 {
		select {
		case <-l.wake: // that work goes into the round after the linger
		default:
		}
		return wait, true
	}
	if len(l.inbox)+len(l.operations) > 0 || l.dispatcher.hasWork() {
		watch.Wake(l.wake)
	}
	at, ok := l.state.NextDue()
	return time.Duration(min(max(at-l.term.Wall(now).UnixMilli(), 0), limit.Milliseconds())) * time.Millisecond, ok
}
