package session

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// Outside a transaction, a send to a wildcard is a two-phase commit of its own, so that it reaches all
// its topics or none. A connection's wildcard sends overlap, and take each step in the order sent.

const (
	// maxCopyBytes bounds the copies of one wildcard send.
	maxCopyBytes = 256 << 20
	// maxWildcardsUnderWay bounds those of a connection that hold room in partitions.
	maxWildcardsUnderWay = 256
	// maxFruitlessTries is how often a send finds a topic full that blocks and yet claims to have room.
	// Then waiting is of no use, as when a wildcard subscription with other settings is the full one.
	maxFruitlessTries = 16
	// wildcardPatience is how long a connection whose client has gone stays for its wildcard sends.
	wildcardPatience = 5 * time.Second
)

// wildcardSend is one such send. With follow set, it is a direct send that must not overtake them.
type wildcardSend struct {
	name      message.Destination
	targets   []target
	copies    [][][]byte // the commands for each target
	size      int
	unwatched bool
	done      Done
	follow    func()

	decision    state.DecideSend
	coordinator uint32
	// blocks says that it may have to wait for room and try again, so no other may be under way beside it.
	blocks    bool
	fruitless int

	// unanswered counts what its present step waits for.
	unanswered int
	refusal    error
	// full says that a topic that blocks had no room, and waited that it has waited for some.
	full, waited bool
	result       state.Result // of its decision
}

// wildcardSends are a connection's, by their step and in order.
type wildcardSends struct {
	waiting, preparing, deciding fifo.Queue[*wildcardSend]
	// patterns and topics count the names in the queues above.
	patterns, topics map[string]int
	// unanswered also counts those that are being finished.
	unanswered int
	advancing  bool
}

// ahead reports whether a direct send to d could overtake an earlier send.
func (all *wildcardSends) ahead(d message.Destination) bool {
	if all.unanswered == 0 || d.Kind != message.Topic {
		return false
	}
	for pattern := range all.patterns {
		if message.MatchTopic(pattern, d.Name) {
			return true
		}
	}
	return all.topics[d.Name] > 0
}

func (all *wildcardSends) count(w *wildcardSend, change int) {
	if all.patterns == nil {
		all.patterns, all.topics = map[string]int{}, map[string]int{}
	}
	names := all.patterns
	if w.follow != nil {
		names = all.topics
	}
	if names[w.name.Name] += change; names[w.name.Name] == 0 {
		delete(names, w.name.Name)
	}
}

// sendToWildcard starts a send outside a transaction. With a refusal it only asks whether this is the resend of one that was stored.
func (c *Connection) sendToWildcard(s Send, targets []target, packed *message.Message, refusal error, done Done) {
	w := &wildcardSend{name: s.Message.Destination, targets: targets, unwatched: s.Unwatched, refusal: refusal, done: done}
	w.decision = state.DecideSend{
		Serial: uint64(c.newSerial(false)) | state.WildcardSerial, Pattern: w.name.Name,
		Numbering: state.Numbering{Sequence: s.Sequence, Floor: s.Floor},
	}
	// A resend must find the first outcome, whatever topics match by then.
	if w.coordinator = c.broker.cluster.Home(w.name.Name); s.Sequence == 0 && len(targets) > 0 {
		w.coordinator = targets[0].partition
	}
	w.size = commandOverhead
	for i := 0; i < len(targets) && refusal == nil; i++ {
		t := &targets[i]
		lane := c.lane(t.partition)
		if lane == nil {
			done(context.Cause(c.alive))
			return
		}
		command := c.sendCommand(s, t)
		command.Transaction = w.decision.Serial
		w.copies = append(w.copies, lane.EncodeSend(nil, command, t.stored(s.Message, packed)))
		w.size, w.blocks = w.size+sizeOf(w.copies[i]), w.blocks || t.blocks()
		if t.partition != w.coordinator && !slices.Contains(w.decision.Others, t.partition) {
			w.decision.Others = append(w.decision.Others, t.partition)
		}
	}
	c.queueWildcard(w)
}

// followWildcards has submit called once the wildcard sends before it are in their topics.
func (c *Connection) followWildcards(t *target, s Send, size int, submit func()) {
	w := &wildcardSend{name: t.name, targets: []target{*t}, size: size, unwatched: s.Unwatched, follow: submit}
	w.decision.Numbering.Sequence = s.Sequence
	c.queueWildcard(w)
}

func (c *Connection) queueWildcard(w *wildcardSend) {
	all := &c.wildcards
	c.grow(w.size)
	all.unanswered++
	all.count(w, 1)
	all.waiting.Push(w)
	c.advanceWildcards()
}

// advanceWildcards takes every step that is due.
func (c *Connection) advanceWildcards() {
	all := &c.wildcards
	if all.advancing {
		return
	}
	all.advancing = true
	defer func() { all.advancing = false }()
	ready := func(step *fifo.Queue[*wildcardSend]) bool { return step.Len() > 0 && step.First().unanswered == 0 }
	for !c.over {
		switch {
		case ready(&all.deciding):
			c.finishWildcard(all.deciding.Pop())
		case ready(&all.preparing) && all.preparing.First().full:
			c.retryWildcard(all.preparing.First())
		// A decision stores the coordinator's copies at once, ahead of those that another coordinator is deciding.
		case ready(&all.preparing) && (all.deciding.Len() == 0 || all.deciding.First().coordinator == all.preparing.First().coordinator):
			c.decideWildcard(all.preparing.Pop())
		case all.waiting.Len() > 0 && all.mayStart(all.waiting.First()):
			c.startWildcard(all.waiting.Pop())
		default:
			return
		}
	}
}

func (all *wildcardSends) mayStart(w *wildcardSend) bool {
	underWay := all.preparing.Len() + all.deciding.Len()
	if w.follow != nil || w.blocks {
		return underWay == 0
	}
	return underWay < maxWildcardsUnderWay && (all.preparing.Len() == 0 || !all.preparing.First().blocks)
}

func (c *Connection) startWildcard(w *wildcardSend) {
	if w.follow != nil {
		c.wildcards.count(w, -1)
		w.follow()
		c.forgetWildcard(w)
		return
	}
	c.wildcards.preparing.Push(w)
	switch {
	case w.refusal != nil:
	case w.blocks && len(c.lobbies) > 0: // it must not overtake the sends that wait there
		c.awaitTopics(w)
	default:
		c.prepareWildcard(w)
	}
}

func (w *wildcardSend) participants() []uint32 {
	return append([]uint32{w.coordinator}, w.decision.Others...)
}

func (c *Connection) prepareWildcard(w *wildcardSend) {
	for i, commands := range w.copies {
		t := &w.targets[i]
		c.forward(c.lanes[t.partition], submission{then: func(r state.Result) {
			if r.Status == state.Full && t.blocks() {
				w.full = true
			} else if r.Status != state.OK && w.refusal == nil {
				w.refusal = c.sendRefusal(t.name, r.Status)
			}
		}}, commands)
	}
	for _, partition := range w.participants() {
		w.unanswered++
		c.submit(partition, &state.Prepare{Serial: w.decision.Serial, Coordinator: w.coordinator}, func(r state.Result) {
			w.decision.Refused = w.decision.Refused || r.Status != state.OK
			w.unanswered--
			c.advanceWildcards()
		})
	}
}

// retryWildcard is for a send that found a topic full that blocks. It holds no room while it waits.
func (c *Connection) retryWildcard(w *wildcardSend) {
	if w.fruitless++; w.waited {
		w.fruitless = 0
	}
	if w.full, w.waited = false, false; w.refusal != nil || w.fruitless > maxFruitlessTries {
		w.refusal = cmp.Or(w.refusal, fullError(w.name))
		return
	}
	for _, partition := range w.participants() {
		c.submit(partition, &state.Finish{Tx: c.txID(w.decision.Serial), Acks: state.Interrupted}, nil)
	}
	w.decision.Refused = false
	c.awaitTopics(w)
}

// awaitTopics prepares a send once each of its topics that block has had room.
func (c *Connection) awaitTopics(w *wildcardSend) {
	c.excused = max(c.excused, w.size)
	for i := range w.targets {
		t := &w.targets[i]
		if !t.blocks() {
			continue
		}
		w.unanswered++
		room := &waiter{messages: 1, bytes: dataSize(w.copies[i])}
		room.done = func(err error) {
			w.refusal, w.waited = cmp.Or(w.refusal, err), w.waited || room.waited
			if w.unanswered--; w.unanswered == 0 && w.refusal == nil {
				c.prepareWildcard(w)
			}
			c.advanceWildcards()
		}
		c.joinLobby(t, room)
	}
}

func (c *Connection) decideWildcard(w *wildcardSend) {
	w.decision.Refused = w.decision.Refused || w.refusal != nil
	w.copies, w.unanswered = nil, 1
	c.wildcards.deciding.Push(w)
	c.submit(w.coordinator, &w.decision, func(r state.Result) {
		w.result, w.unanswered = r, 0
		c.advanceWildcards()
	})
}

// finishWildcard tells the other partitions of a decision, and then the client.
func (c *Connection) finishWildcard(w *wildcardSend) {
	c.wildcards.count(w, -1)
	id, status := c.txID(w.decision.Serial), w.result.Status
	committed := status == state.OK && !w.result.Repeat()
	var outcome error
	switch {
	case status == state.RolledBack:
		outcome = cmp.Or(w.refusal, errWildcardGivenUp)
	case status != state.OK:
		outcome = refusal(status)
	}
	if outcome != nil && status != state.RefusedBefore && w.unwatched {
		c.countCopies(w.targets)
	}
	finished := newTally(func(error) {
		if committed && len(w.decision.Others) > 0 {
			c.lanes[w.coordinator].SubmitLater(&state.Forget{Tx: id}, forgetLinger, nil)
		}
		w.done(outcome)
		c.forgetWildcard(w)
	})
	branches := w.result.Branches()
	if committed {
		branches = []state.Branch{{Tx: id, Participants: w.decision.Others}}
	} else {
		for _, partition := range w.decision.Others {
			c.submit(partition, &state.Finish{Tx: id, Acks: state.Interrupted}, finished.expect())
		}
	}
	for _, b := range branches {
		for _, partition := range b.Participants {
			c.submit(partition, &state.Finish{Tx: b.Tx, Acks: state.Consumed}, finished.expect())
		}
	}
	finished.finish(nil)
}

func (c *Connection) forgetWildcard(w *wildcardSend) {
	c.shrink(w.size)
	c.wildcards.unanswered--
	notify(c.vacated)
}

// awaitWildcards lets the wildcard sends of a client that has gone take effect, as its other sends do.
// It does not wait for a full topic, and lets go of the lock meanwhile.
func (c *Connection) awaitWildcards() {
	if c.wildcards.unanswered == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(c.alive, wildcardPatience)
	defer cancel()
	all := &c.wildcards
	blocked := func() bool { return len(c.lobbies) > 0 && all.preparing.Len() > 0 && all.preparing.First().blocks }
	for all.unanswered > 0 && !blocked() && ctx.Err() == nil {
		c.waitUnlocked(ctx, c.vacated)
	}
}

// abandonWildcards is for a connection that has ended. The partitions' leaders end what is prepared.
func (c *Connection) abandonWildcards() {
	all := &c.wildcards
	refused := slices.DeleteFunc(slices.Clone(all.deciding.Items()), func(w *wildcardSend) bool { return !w.decision.Refused })
	for _, w := range slices.Concat(all.waiting.Items(), all.preparing.Items(), refused) {
		if w.unwatched && w.decision.Numbering.Sequence == 0 {
			c.countCopies(w.targets)
		}
	}
	*all = wildcardSends{}
}
