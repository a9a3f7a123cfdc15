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

const (
	// maxCopyBytes bounds the copies of one wildcard send.
	maxCopyBytes = 256 << 20
	// maxWildcardsUnderWay bounds those of a connection that have reserved capacity in partitions.
	maxWildcardsUnderWay = 256
	// maxFruitlessTries is how often a send finds a topic full that blocks and yet claims to have capacity.
	// Then waiting is of no use, as when a wildcard subscription with other settings is the full one.
	maxFruitlessTries = 16
	// wildcardTimeout is how long a connection whose client has gone stays for its wildcard sends.
	wildcardTimeout = 5 * time.Second
)

// wildcardSends are a connection's sends to wildcards, outside transactions. Each is a two-phase commit of its
// own, so that it reaches all its topics or none. They overlap, and take each step in the order sent.
type wildcardSends struct {
	pipe    *pipeline
	blocked *blockedSends
	serials *serials

	waiting, preparing, deciding fifo.Queue[*wildcardSend]
	// patterns and topics count the names in the queues above.
	patterns, topics map[string]int
	// unanswered also counts those that are being finished.
	unanswered int
	advancing  bool
}

// wildcardSend is one such send. With direct set, it is a send to one topic that must not overtake them.
type wildcardSend struct {
	name      message.Destination
	targets   []target
	copies    [][][]byte // the commands for each target
	size      int
	unwatched bool
	done      Done
	direct    func() // submits it

	decision    state.DecideSend
	coordinator uint32
	// blocks says that it may have to wait for capacity and try again, so no other may be under way beside it.
	blocks    bool
	fruitless int

	// unanswered counts what its present step waits for.
	unanswered int
	refusal    error
	// full says that a topic that blocks had no capacity, and waited that it has waited for some.
	full, waited bool
	result       state.Result // of its decision
}

func (w *wildcardSend) participants() []uint32 {
	return append([]uint32{w.coordinator}, w.decision.Others...)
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
	names := all.patterns
	if w.direct != nil {
		names = all.topics
	}
	if names[w.name.Name] += change; names[w.name.Name] == 0 {
		delete(names, w.name.Name)
	}
}

// send starts a send. With a refusal it only asks whether this is the resend of one that was stored.
func (all *wildcardSends) send(o *outgoing, targets []target, clientID string, refusal error) {
	w := &wildcardSend{name: o.Message.Destination, targets: targets, size: commandOverhead, unwatched: o.Unwatched, refusal: refusal, done: o.done}
	w.decision = state.DecideSend{
		Serial: uint64(all.serials.next(false)) | state.WildcardSerial, Pattern: w.name.Name,
		Numbering: o.numbering(), Resent: o.ResentSince != 0,
	}
	// A resend must find the first outcome, whatever topics match by then.
	if w.coordinator = all.pipe.node.Cluster.Home(w.name.Name); o.Sequence == 0 && len(targets) > 0 {
		w.coordinator = targets[0].partition
	}
	for i := 0; i < len(targets) && refusal == nil; i++ {
		t := &targets[i]
		ch := all.pipe.channel(t.partition)
		if ch == nil {
			o.done(all.pipe.err())
			return
		}
		command, m := o.command(t, clientID)
		command.Transaction = w.decision.Serial
		w.copies = append(w.copies, ch.EncodeSend(nil, command, m))
		w.size, w.blocks = w.size+sizeOf(w.copies[i]), w.blocks || t.blocks()
		if t.partition != w.coordinator && !slices.Contains(w.decision.Others, t.partition) {
			w.decision.Others = append(w.decision.Others, t.partition)
		}
	}
	all.enqueue(w)
}

// follow has submit called once the wildcard sends before it are in their topics.
func (all *wildcardSends) follow(t *target, s Send, size int, submit func()) {
	w := &wildcardSend{name: t.name, targets: []target{*t}, size: size, unwatched: s.Unwatched, direct: submit}
	w.decision.Numbering.Sequence = s.Sequence
	all.enqueue(w)
}

func (all *wildcardSends) enqueue(w *wildcardSend) {
	all.pipe.backlog.grow(w.size)
	all.unanswered++
	all.count(w, 1)
	all.waiting.Push(w)
	all.advance()
}

// advance takes every step that is due.
func (all *wildcardSends) advance() {
	if all.advancing {
		return
	}
	all.advancing = true
	defer func() { all.advancing = false }()
	ready := func(step *fifo.Queue[*wildcardSend]) bool { return step.Len() > 0 && step.First().unanswered == 0 }
	for !all.pipe.over {
		switch {
		case ready(&all.deciding):
			all.finish(all.deciding.Pop())
		case ready(&all.preparing) && all.preparing.First().full:
			all.retry(all.preparing.First())
		// A decision stores the coordinator's copies at once, ahead of those that another coordinator is deciding.
		case ready(&all.preparing) && (all.deciding.Len() == 0 || all.deciding.First().coordinator == all.preparing.First().coordinator):
			all.decide(all.preparing.Pop())
		case all.waiting.Len() > 0 && all.mayStart(all.waiting.First()):
			all.start(all.waiting.Pop())
		default:
			return
		}
	}
}

// mayBlock reports whether the send that is being prepared may have to wait for capacity.
func (all *wildcardSends) mayBlock() bool {
	return all.preparing.Len() > 0 && all.preparing.First().blocks
}

func (all *wildcardSends) mayStart(w *wildcardSend) bool {
	underWay := all.preparing.Len() + all.deciding.Len()
	if w.direct != nil || w.blocks {
		return underWay == 0
	}
	return underWay < maxWildcardsUnderWay && !all.mayBlock()
}

func (all *wildcardSends) start(w *wildcardSend) {
	if w.direct != nil {
		all.count(w, -1)
		w.direct()
		all.forget(w)
		return
	}
	all.preparing.Push(w)
	switch {
	case w.refusal != nil:
	case w.blocks && all.blocked.any(): // it must not overtake the blocked sends
		all.awaitCapacity(w)
	default:
		all.prepare(w)
	}
}

func (all *wildcardSends) prepare(w *wildcardSend) {
	for i, commands := range w.copies {
		t := &w.targets[i]
		all.pipe.submitEncoded(t.partition, submission{counted: true, then: func(r state.Result) {
			if r.Status == state.Full && t.blocks() {
				w.full = true
			} else if w.refusal == nil {
				w.refusal = all.pipe.refusals.errorFor(t.name, r.Status)
			}
		}}, commands...)
	}
	for _, partition := range w.participants() {
		w.unanswered++
		all.pipe.submit(partition, &state.Prepare{Serial: w.decision.Serial, Coordinator: w.coordinator}, func(r state.Result) {
			w.decision.Refused = w.decision.Refused || r.Status != state.OK
			w.unanswered--
			all.advance()
		})
	}
}

// retry is for a send that found a topic full that blocks. It reserves no capacity while it waits.
func (all *wildcardSends) retry(w *wildcardSend) {
	if w.fruitless++; w.waited {
		w.fruitless = 0
	}
	if w.full, w.waited = false, false; w.refusal != nil || w.fruitless > maxFruitlessTries {
		w.refusal = cmp.Or(w.refusal, fullError(w.name))
		return
	}
	all.pipe.abort(w.decision.Serial, w.participants()...)
	w.decision.Refused = false
	all.awaitCapacity(w)
}

// awaitCapacity prepares a send once each of its topics that block has had capacity.
func (all *wildcardSends) awaitCapacity(w *wildcardSend) {
	all.pipe.backlog.exempt = max(all.pipe.backlog.exempt, w.size)
	var loads []*load
	for i, t := range w.targets {
		if t.blocks() {
			loads = append(loads, &load{target: t, messages: 1, bytes: dataSize(w.copies[i])})
		}
	}
	w.unanswered = 1
	all.blocked.awaitCapacity(loads, func(waited bool, err error) {
		if w.unanswered, w.waited, w.refusal = 0, waited, err; err == nil {
			all.prepare(w)
		}
		all.advance()
	})
}

func (all *wildcardSends) decide(w *wildcardSend) {
	w.decision.Refused = w.decision.Refused || w.refusal != nil
	w.copies, w.unanswered = nil, 1
	all.deciding.Push(w)
	all.pipe.submit(w.coordinator, &w.decision, func(r state.Result) {
		w.result, w.unanswered = r, 0
		all.advance()
	})
}

// finish tells the other partitions of a decision, and then the client.
func (all *wildcardSends) finish(w *wildcardSend) {
	all.count(w, -1)
	p, status := all.pipe, w.result.Status
	outcome := refusal(status)
	if status == state.RolledBack {
		outcome = cmp.Or(w.refusal, errWildcardGivenUp)
	}
	if outcome != nil && status != state.RefusedBefore && w.unwatched {
		p.refusals.countCopies(w.targets)
	}
	finished := newJoin(func(error) {
		w.done(outcome)
		all.forget(w)
	})
	own := decision{coordinator: w.coordinator, forgetAfter: forgetLinger, acks: state.Interrupted}
	own.branches = []state.Branch{{Tx: p.txID(w.decision.Serial), Participants: w.decision.Others}}
	if status == state.OK && !w.result.Repeat() {
		own.acks = state.Consumed
	}
	own.announce(p, finished)
	// The first copy of a resend may not be in all its topics yet.
	decision{branches: w.result.Branches(), acks: state.Consumed}.announce(p, finished)
	finished.finish(nil)
}

func (all *wildcardSends) forget(w *wildcardSend) {
	all.pipe.backlog.shrink(w.size)
	all.unanswered--
	all.pipe.changed.Notify()
}

// awaitDecided lets the wildcard sends of a client that has gone take effect, as its other sends do.
// It does not wait for a full topic.
func (all *wildcardSends) awaitDecided(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, wildcardTimeout)
	defer cancel()
	_ = all.pipe.until(ctx, func() bool { return all.unanswered == 0 || all.blocked.any() && all.mayBlock() }) // abandon sees to the rest
}

// abandon is for a connection that has ended. The partitions' leaders end what is prepared.
func (all *wildcardSends) abandon() {
	refused := slices.DeleteFunc(slices.Clone(all.deciding.Items()), func(w *wildcardSend) bool { return !w.decision.Refused })
	for _, w := range slices.Concat(all.waiting.Items(), all.preparing.Items(), refused) {
		if w.unwatched && w.decision.Numbering.Sequence == 0 {
			all.pipe.refusals.countCopies(w.targets)
		}
	}
	var none fifo.Queue[*wildcardSend]
	all.waiting, all.preparing, all.deciding = none, none, none
}
