package recovery

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

const (
	partitions = 3
	node       = state.SessionID(1)
	handle     = 1
	connection = 7
)

// story is what three partitions logged, in the order in which it happened.
type story struct {
	entries  []storyEntry
	sequence [partitions + 1]uint64
}

type storyEntry struct {
	partition uint32
	data      []byte
}

func newStory() *story {
	s := new(story)
	for p := uint32(1); p <= partitions; p++ {
		s.log(p, func(e *state.Entry) {
			e.OpenSession(node, "node")
			s.commands(p, e, &state.Connect{Connection: connection, Epoch: 1})
		})
	}
	return s
}

func (s *story) log(partition uint32, build func(*state.Entry)) {
	e := state.NewEntry(int64(1000+len(s.entries)), 0)
	build(e)
	s.entries = append(s.entries, storyEntry{partition, e.Bytes()})
}

func (s *story) commands(partition uint32, e *state.Entry, commands ...state.Command) {
	for _, c := range commands {
		s.sequence[partition]++
		e.Commands(node, s.sequence[partition], 0, [][]byte{state.AppendCommand(nil, handle, c)})
	}
}

func (s *story) run(partition uint32, commands ...state.Command) {
	s.log(partition, func(e *state.Entry) { s.commands(partition, e, commands...) })
}

func sendTo(queue string, serial uint64) *state.Send {
	return &state.Send{Destination: message.Destination{Kind: message.Queue, Name: queue}, Transaction: serial, Data: []byte("body")}
}

// cut is how many of its entries each partition has. Below zero it is lost.
type cut [partitions + 1]int

// instants returns the cuts that a backup can make.
func (s *story) instants() []cut {
	cuts := []cut{{}}
	for _, e := range s.entries {
		next := cuts[len(cuts)-1]
		next[e.partition]++
		cuts = append(cuts, next)
	}
	return cuts
}

// anyCuts returns those that a survivor can have.
func (s *story) anyCuts() (cuts []cut) {
	end := s.instants()[len(s.entries)]
	for a := range end[1] + 1 {
		for b := range end[2] + 1 {
			for c := range end[3] + 1 {
				cuts = append(cuts, cut{0, a, b, c})
			}
		}
	}
	return cuts
}

// states replays a cut. With logs, each history covers all the entries; without, none.
func (s *story) states(t *testing.T, c cut, logs bool) map[uint32]Partition {
	states := map[uint32]Partition{}
	for p := uint32(1); p <= partitions; p++ {
		if states[p] = (Partition{}); c[p] < 0 {
			continue
		}
		one := Partition{State: state.New()}
		if logs {
			one.History = Record(one.State)
		}
		index := 0
		for _, e := range s.entries {
			if e.partition == p && index < c[p] {
				index++
				if err := one.State.Apply(uint64(index), e.data); err != nil {
					t.Fatal(err)
				}
			}
		}
		if !logs {
			one.History = Record(one.State)
		}
		states[p] = one
	}
	return states
}

func depth(s *state.State, queue string) (ready, other int) {
	for _, q := range s.Queues.Stats() {
		if q.Name == queue {
			return q.Ready, q.Held + q.Scheduled
		}
	}
	return 0, 0
}

// shares counts the partitions in which the transaction has taken effect.
func shares(states map[uint32]Partition, participants []uint32) (n int) {
	for _, p := range participants {
		ready, _ := depth(states[p].State, "q")
		n += ready
	}
	return n
}

// transactionStory is a transaction's steps. From step decided on it has committed.
type transactionStory struct {
	*story
	participants      []uint32
	prepared, decided int
}

func localStory() transactionStory {
	s, id := newStory(), state.TxID{Connection: connection, Serial: 5}
	for p := uint32(1); p <= partitions; p++ {
		s.run(p, sendTo("q", id.Serial), &state.Prepare{Serial: id.Serial, Coordinator: 2})
	}
	s.run(2, &state.Decide{Commit: state.Commit{Serial: id.Serial}, Others: []uint32{1, 3}})
	decided := len(s.entries)
	s.run(3, &state.Finish{Tx: id, Acks: state.Consumed})
	s.run(1, &state.Finish{Tx: id, Acks: state.Consumed})
	s.run(2, &state.Forget{Tx: id})
	return transactionStory{s, []uint32{1, 2, 3}, decided, decided}
}

// xaStory has two branches, in two partitions that are not the coordinator.
func xaStory() transactionStory {
	s := newStory()
	for _, p := range []uint32{1, 3} {
		s.run(p, sendTo("q", uint64(p)), &state.Prepare{Serial: uint64(p), Coordinator: 2})
		s.run(2, &state.Enlist{XID: "x", Serial: uint64(p), Participants: []uint32{p}})
	}
	s.run(2, &state.Conclude{XID: "x", Step: state.StepPrepare})
	prepared := len(s.entries)
	s.run(2, &state.Conclude{XID: "x", Step: state.StepCommit})
	for _, p := range []uint32{1, 3} {
		s.run(p, &state.Finish{Tx: state.TxID{Connection: connection, Serial: uint64(p)}, Acks: state.Consumed})
	}
	s.run(2, &state.Forget{Tx: state.TxID{Connection: connection, Serial: 1}}, &state.Forget{Tx: state.TxID{Connection: connection, Serial: 3}})
	return transactionStory{s, []uint32{1, 3}, prepared, prepared + 1}
}

func TestReopeningAnInstantKeepsEveryTransactionsFate(t *testing.T) {
	for _, s := range []transactionStory{localStory(), xaStory()} {
		for step, c := range s.instants() {
			states := s.states(t, c, true)
			found := Reopen(states)
			wantShares, wantWaiting := 0, 0
			if step >= s.decided {
				wantShares = len(s.participants)
			} else if step >= s.prepared {
				wantWaiting = 1
			}
			if got := shares(states, s.participants); got != wantShares || found.Waiting != wantWaiting || len(found.Doubts) > 0 {
				t.Errorf("after step %d: %d shares and %+v; want %d, and %d waiting", step, got, found, wantShares, wantWaiting)
			}
			for p, reopened := range states {
				prepared, decided, global := reopened.State.Transactions.Counts()
				if decided > 0 || wantWaiting == 0 && prepared+global > 0 || len(reopened.State.Clients.Sessions()) > 0 {
					t.Errorf("after step %d: partition %d is left with %d prepared, %d decided and %d XA", step, p, prepared, decided, global)
				}
			}
		}
	}
}

func TestReopeningAnyCutNamesWhatItCannotMakeWhole(t *testing.T) {
	for _, s := range []transactionStory{localStory(), xaStory()} {
		torn, mended := 0, 0
		for _, c := range s.anyCuts() {
			for _, logs := range []bool{true, false} {
				states := s.states(t, c, logs)
				before, open := shares(states, s.participants), 0
				for _, one := range states {
					prepared, decided, global := one.State.Transactions.Counts()
					open += prepared + decided + global
				}
				found := Reopen(states)
				switch after := shares(states, s.participants); {
				case after < before:
					t.Errorf("%v: committed work was undone", c)
				case after == len(s.participants) && after > before:
					mended++
				case after == 0 || after == len(s.participants):
				case len(found.Doubts) > 0:
					torn++
				case logs || open > 0: // otherwise no copy has a trace of it
					t.Errorf("%v, logs %v: torn with %d shares, and not reported", c, logs, after)
				}
			}
		}
		if torn == 0 || mended == 0 {
			t.Errorf("%d cuts were torn and %d mended", torn, mended)
		}
	}
}

func TestReopeningFollowsACommitThatTheCoordinatorsCopyLacks(t *testing.T) {
	s := localStory()
	states := s.states(t, cut{0, 2, 2, 3}, true)
	if found := Reopen(states); shares(states, s.participants) != 3 || found.Committed != 1 || len(found.Doubts) > 0 {
		t.Errorf("%d shares and %+v", shares(states, s.participants), found)
	}
}

func TestReopeningSuspectsALostPartition(t *testing.T) {
	for c, want := range map[cut]string{
		{0, 2, -1, 2}: "rolled-back in [1 3], not [2]",
		{0, 2, 3, -1}: "ok in [1 2], not [3]",
	} {
		doubts := Reopen(localStory().states(t, c, true)).Doubts
		if len(doubts) != 1 || fmt.Sprintf("%v in %v, not %v", doubts[0].Outcome, doubts[0].Present, doubts[0].Absent) != want {
			t.Errorf("%v: got %+v, want %s", c, doubts, want)
		}
	}
}

func TestReopeningAccountsForEveryDeadLetter(t *testing.T) {
	route := state.Route{Address: state.Address{Destination: message.Destination{Kind: message.Queue, Name: state.DeadMessageQueue}}, Expendable: true}
	const entries = 3
	s := newStory()
	doomed := sendTo("q", 0)
	doomed.Expires = 1
	for position := uint64(1); position <= entries; position++ {
		s.run(1, doomed)
		s.run(1) // time passes
		moved := sendTo(state.DeadMessageQueue, 0)
		moved.Forward = state.Forward{Source: 1, Position: position, Expendable: true}
		s.run(2, moved)
		s.log(1, func(e *state.Entry) { e.Forwarded(route, position) })
	}
	for _, c := range s.anyCuts() {
		states := s.states(t, c, true)
		found := Reopen(states)
		var off Mismatch
		if len(found.DeadLetters) > 0 {
			off = found.DeadLetters[0]
		}
		if slices.Contains(s.instants(), c) && len(found.DeadLetters) > 0 {
			t.Errorf("%v is an instant, and yet: %+v", c, off)
		}
		queued, _ := depth(states[1].State, "q")
		arrived, _ := depth(states[2].State, state.DeadMessageQueue)
		onTheWay := 0
		for entry := range states[1].State.Outboxes.Entries(route, 0) {
			if onTheWay++; entry.Position != uint64(onTheWay) {
				t.Errorf("%v: the outbox has position %d in place %d", c, entry.Position, onTheWay)
			}
		}
		if sent := (c[1] + 1) / 3; queued+onTheWay+arrived+int(off.Lost)-int(off.Doubled) != sent {
			t.Errorf("%v: of %d, %d are queued, %d on the way and %d dead, with %+v", c, sent, queued, onTheWay, arrived, off)
		}

		next := sendTo(state.DeadMessageQueue, 0)
		next.Forward = state.Forward{Source: 1, Position: 1, Expendable: true}
		e := state.NewEntry(0, 0)
		e.OpenSession(node, "node")
		new(story).commands(2, e, &state.Connect{Connection: connection, Epoch: 1}, next)
		if err := states[2].State.Apply(100, e.Bytes()); err != nil {
			t.Fatal(err)
		}
		if now, _ := depth(states[2].State, state.DeadMessageQueue); now != arrived+1 {
			t.Errorf("%v: the dead message queue does not take position 1 afterwards", c)
		}
	}
}

// A withdrawal gives its entries' positions to others, so a target that is ahead of the source may know another entry by one.
func TestReopeningLosesNoEntryThatWasWithdrawn(t *testing.T) {
	route := state.Route{Address: state.Address{Destination: message.Destination{Kind: message.Queue, Name: "r"}}}
	move := func(job state.JobID, serial state.SortKey) *state.Remove {
		return &state.Remove{Queue: 1, Reason: state.Moved, Target: route.Address, Job: job, Messages: []state.Cursor{{SortKey: state.LevelStart(9) + serial}}}
	}
	s := newStory()
	s.run(1, sendTo("q", 0), sendTo("q", 0), move(5, 1), &state.Retarget{Route: route, Partition: 2})
	s.run(2, &state.Seal{Source: 1, TargetEpoch: 1, Route: route})
	s.run(1, &state.CancelJob{Job: 5}, &state.Withdraw{Route: route, Ends: 1}, move(6, 2), &state.Retarget{Route: route, Ends: 2, Partition: 2})
	second := sendTo("r", 0)
	second.Forward = state.Forward{Source: 1, TargetEpoch: 3, Position: 1}
	s.run(2, second)
	for _, c := range s.anyCuts() {
		if c[1] < 2 {
			continue // before the sends
		}
		states := s.states(t, c, true)
		found := Reopen(states)
		queued, _ := depth(states[1].State, "q")
		arrived, _ := depth(states[2].State, "r")
		if queued+states[1].State.Outboxes.Waiting(route)+arrived < 2 || c[1] == 2 && states[1].State.Outboxes.Waiting(route) != 1 || slices.Contains(s.instants(), c) && len(found.DeadLetters) > 0 {
			t.Errorf("%v: %d are queued, %d on the way and %d there, with %+v", c, queued, states[1].State.Outboxes.Waiting(route), arrived, found.DeadLetters)
		}
	}
}

func TestReopeningReleasesAndMarksEverything(t *testing.T) {
	s := newStory()
	temporary := message.Destination{Kind: message.Queue, Name: "temporary_destination://queue/host/1/1"}
	delayed := sendTo("q", 0)
	delayed.Due = 5000
	s.run(1, sendTo("q", 0), sendTo("q", 0), delayed, sendTo("q", 9), &state.Consume{Consumer: 1, Queue: "q"},
		&state.CreateTemporary{Target: state.Target{Destination: temporary}}, sendTo(temporary.Name, 0),
		&state.Subscribe{Consumer: 2, Subscription: state.Subscription{Topic: "private"}},
		&state.Subscribe{Consumer: 3, Subscription: state.Subscription{Topic: "kept", Key: "k", Durable: true}})
	s.log(1, func(e *state.Entry) {
		e.Deliver(1, []state.Grant{{Consumer: state.ConsumerKey{Session: node, ID: 1}, Limit: state.Position{Number: 1, Bytes: 100}}})
	})
	states := s.states(t, s.instants()[len(s.entries)], false)
	if ready, other := depth(states[1].State, "q"); ready != 1 || other != 2 || len(states[1].State.Queues.Stats()) != 2 {
		t.Fatalf("the story left %+v", states[1].State.Queues.Stats())
	}
	Reopen(states)

	var encoded bytes.Buffer
	if err := states[1].State.Snapshot().Write(&encoded); err != nil {
		t.Fatal(err)
	}
	reopened, err := state.Restore(&encoded)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(Destinations(reopened)); got != "[queue:q topic:kept]" || len(reopened.Queues.Stats())+len(reopened.Queues.SubscriptionStats()) != 2 {
		t.Errorf("left with %s, %+v and %+v", got, reopened.Queues.Stats(), reopened.Queues.SubscriptionStats())
	}
	if err := reopened.Apply(100, state.NewEntry(delayed.Due, 0).Bytes()); err != nil {
		t.Fatal(err)
	}
	records := slices.Collect(reopened.Queues.Ready(1, 0))
	if len(records) != 3 || slices.ContainsFunc(records, func(r state.Record) bool { return r.Deliveries != 1 }) {
		t.Errorf("got %+v; want the held, the ready and the delayed message, each delivered once", records)
	}
}
