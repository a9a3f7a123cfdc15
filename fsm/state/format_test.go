package state

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/hexfixture"
)

// goldenCommands has every kind, spelt out by hand: the kind, handle 9, and the fields.
var goldenCommands = []struct {
	command Command
	hex     string
}{
	{&Connect{Connection: 1, Epoch: 300, Resumed: true}, "01 09 0000000000000001 ac02 01"},
	{&Disconnect{Final: true}, "02 09 01"},
	{&Send{Destination: queueNamed("q"), Priority: 4, Fingerprint: 2, Data: []byte("m")}, "03 09 010171 04 0000000000000002 00 6d"},
	{
		&Send{Destination: topicNamed("t"), Expires: 3, Due: -1, Group: 5, Transaction: 7, ClientID: "c", Data: []byte("m")},
		"03 09 020174 00 0000000000000000 27 06 01 05 0000000000000007 0163 6d",
	},
	{
		&Send{Destination: topicNamed("t"), Numbering: Numbering{Sequence: 8, Floor: 5, Via: "*"}, Data: []byte("m")},
		"03 09 020174 00 0000000000000000 08 05 03 012a 6d",
	},
	{
		&Send{Destination: queueNamed("q"), Forward: Forward{Source: 2, Position: 3, Expendable: true}, Data: []byte("m")},
		"03 09 010171 00 0000000000000000 10 02 00 00 03 00 00 01 00 6d",
	},
	{
		&Send{Destination: topicNamed("t"), Forward: Forward{Incarnation: 4, TargetEpoch: 5, Position: 3, First: true, Subscription: "k", Alias: "a"}, Data: []byte("m")},
		"03 09 020174 00 0000000000000000 10 00 04 05 03 01 016b 00 0161 6d",
	},
	{&Send{Destination: queueNamed("q"), CanWait: true, NoSpace: true, Data: []byte{}}, "03 09 010171 00 0000000000000000 c001"},
	{&Send{Destination: queueNamed("q"), Duplicate: true, Data: []byte{}}, "03 09 010171 00 0000000000000000 8002"},
	{&Send{Destination: queueNamed("q"), Unwatched: true, Data: []byte{}}, "03 09 010171 00 0000000000000000 8004"},
	{
		&Send{Destination: queueNamed("q"), DuplicateID: DuplicateID{High: 1, Low: 2}, Data: []byte("m")},
		"03 09 010171 00 0000000000000000 8008 0000000000000001 0000000000000002 6d",
	},
	{&Chunk{Data: []byte("m")}, "04 09 6d"},
	{&Consume{Consumer: 1, Queue: "q", Selector: "s"}, "05 09 01 0171 0173"},
	{
		&Subscribe{Consumer: 1, Subscription: Subscription{Key: "k", Topic: "t", Selector: "s", ClientID: "c", NoLocal: true, Shared: true}},
		"06 09 01 016b 0174 0173 0163 01 00 01 00",
	},
	{&Subscribe{Subscription: Subscription{Durable: true, Shared: true}, DryRun: true}, "06 09 00 00 00 00 00 00 01 01 01"},
	{&Subscribe{Subscription: Subscription{Durable: true, Owner: "u"}}, "06 09 00 00 00 00 00 00 01 00 02 0175"},
	{&CloseConsumer{Consumer: 1}, "07 09 01"},
	{&Settle{Consumer: 2, Disposition: Consumed, Deliveries: []Range{{3, 5}, {8, 8}}, Transaction: 7}, "08 09 02 01 02 0302 0800 07"},
	{&LateAck{Queue: "q", Subscription: "k", Fingerprints: []uint64{2}}, "09 09 0171 016b 01 0000000000000002"},
	{&Unsubscribe{Key: "k"}, "0a 09 016b"},
	{&CreateTemporary{Target{queueNamed("q")}}, "0b 09 010171"},
	{&DestroyTemporary{Target{topicNamed("t")}}, "0c 09 020174"},
	{&Probe{Target{queueNamed("q")}}, "0d 09 010171"},
	{&Claim{Name: "c", Shared: true}, "0e 09 0163 01"},
	{&Release{Name: "c"}, "0f 09 0163"},
	{&Commit{Serial: 7, Slot: 2}, "10 09 0000000000000007 02"},
	{&Prepare{Serial: 7, Coordinator: 3}, "11 09 0000000000000007 03"},
	{&Decide{Commit: Commit{Serial: 7, Slot: 2}, Others: []uint32{3, 4}}, "12 09 0000000000000007 02 020304"},
	{&Finish{Tx: TxID{1, 7}, Acks: Failed}, "13 09 0000000000000001 0000000000000007 04"},
	{&Forget{Tx: TxID{1, 7}}, "14 09 0000000000000001 0000000000000007"},
	{&Resolve{Tx: TxID{1, 7}}, "15 09 0000000000000001 0000000000000007"},
	{&Verify{Serial: 7}, "16 09 0000000000000007"},
	{&Enlist{XID: "x", Serial: 7, Participants: []uint32{3}, RollbackOnly: true}, "17 09 0178 0000000000000007 0103 01"},
	{&Conclude{XID: "x", Step: StepCommit}, "18 09 0178 03"},
	{&ListPrepared{}, "19 09"},
	{&CheckCapacity{Destination: queueNamed("q"), Messages: 2, Bytes: 3}, "1a 09 010171 02 03"},
	{&Configure{Destination: queueNamed("q"), Version: 2, Settings: set("suspended=true")}, "1b 09 010171 02 1701 00"},
	{&Delete{Destination: queueNamed("q"), Version: 2, IfEmpty: true}, "1c 09 010171 02 01"},
	{&Remove{Queue: 2, Reason: Purged, Messages: []Cursor{{Due: 1, SortKey: 3}}}, "1d 09 02 09 01 02 0000000000000003"},
	{&Remove{Queue: 2, Reason: Redriven, Target: Address{topicNamed("t"), "k"}}, "1d 09 02 0b 020174 016b 00"},
	{&Remove{Queue: 2, Reason: Purged, Job: 5}, "1d 09 02 09 00 0000000000000005"},
	{&Reset{Address: Address{Destination: queueNamed("q")}, History: true}, "1e 09 010171 00 00 01"},
	{&LookUp{Key: "k"}, "1f 09 016b"},
	{&Retarget{Route: Route{Address{queueNamed("q"), ""}, true}, Ends: 2, Position: 3, Partition: 4}, "20 09 010171 00 01 02 03 04"},
	{&Demote{Consumer: 2}, "23 09 02"},
	{&CountDropped{Destination: queueNamed("q"), Messages: 3}, "24 09 010171 03"},
	{&DecideSend{Serial: 7, Others: []uint32{3}, Refused: true}, "25 09 0000000000000007 0103 01 00"},
	{&DecideSend{Serial: 7, Pattern: "*", Numbering: Numbering{Sequence: 8, Floor: 5}}, "25 09 0000000000000007 00 00 01 012a 05 03 00 0000000000000000 0000000000000000"},
	{&LookUpSends{Target{queueNamed("q")}}, "26 09 010171"},
	{&CancelJob{Job: 5}, "27 09 0000000000000005"},
	{&Withdraw{Route: Route{Address: Address{Destination: queueNamed("q")}}, Ends: 2, Position: 3, TargetGone: true}, "28 09 010171 00 00 02 03 01"},
	{&Seal{Source: 2, Incarnation: 3, TargetEpoch: 4, Route: Route{Address: Address{topicNamed("t"), "k"}}}, "21 09 02 03 04 020174 016b 00"},
	{&Reassign{Key: "k", NewKey: "n", ClientID: "c", Owner: "u"}, "29 09 016b 016e 0163 0175"},
	{&Reject{}, "22 09"},
	{&AddressedChunk{Destination: queueNamed("q"), Chunk: Chunk{Data: []byte("m")}}, "2a 09 010171 6d"},
	{&Refuse{All: true, Add: []message.Destination{queueNamed("q")}, Remove: []message.Destination{topicNamed("t")}}, "2b 09 01 01 010171 01 020174"},
	{&CloseStuck{Consumer: 2}, "2c 09 02"},
	{&Postpone{Pause: 5, Sends: 2}, "2d 09 05 02"},
	{&Resume{}, "2e 09"},
	{&SoleClaim{Name: "c", User: "u"}, "2f 09 0163 0175"},
	{&Fence{Connection: 1, Epoch: 2}, "30 09 0000000000000001 02"},
	{&Recall{Name: ProducerID{High: 1, Low: 2}, Add: true}, "31 09 0000000000000001 0000000000000002 01"},
	{
		&Send{Destination: queueNamed("q"), Numbering: Numbering{Sequence: 8, Producer: ProducerID{High: 1, Low: 2}}, Data: []byte("m")},
		"03 09 010171 00 0000000000000000 8840 00 08 00 0000000000000001 0000000000000002 6d",
	},
}

func unhex(t reporter, text string) []byte {
	data, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return data
}

func TestCommandFormat(t *testing.T) {
	kinds := map[byte]bool{}
	for _, golden := range goldenCommands {
		want := unhex(t, golden.hex)
		if got := AppendCommand(nil, 9, golden.command); !bytes.Equal(got, want) {
			t.Errorf("%s encodes as %x, want %x", described{golden.command}, got, want)
		}
		if handle, got, err := DecodeCommand(want); err != nil || handle != 9 || !reflect.DeepEqual(got, golden.command) {
			t.Errorf("%x decodes as %d, %s, %v", want, handle, described{got}, err)
		}
		kinds[want[0]] = true
	}
	for kind := range 256 {
		if known := kind < len(commandTypes) && commandTypes[kind] != nil; known != kinds[byte(kind)] {
			t.Errorf("kind %d is known or has golden bytes, but not both", kind)
		}
	}
}

func TestContradictoryCommandsAreRefused(t *testing.T) {
	q, forwarded := queueNamed("q"), Forward{Position: 1}
	for _, c := range []Command{
		&Send{},
		&Send{Destination: q, Priority: Priorities},
		&Send{Destination: q, Transaction: 1, Numbering: Numbering{Sequence: 1}},
		&Send{Destination: q, Transaction: 1, Forward: forwarded},
		&Send{Destination: q, Numbering: Numbering{Sequence: 1, Floor: 2}},
		&Send{Destination: topicNamed("t.*"), Forward: forwarded},
		&Send{Destination: queueNamed(message.TemporaryPrefix), Forward: forwarded},
		&Send{Destination: q, Transaction: 1, CanWait: true},
		&Remove{Reason: Consumed},
		&Remove{Reason: Moved, Target: Address{q, "k"}},
		&Settle{Disposition: Purged},
		&Settle{},
		&Settle{Disposition: Failed, Transaction: 1},
		&Finish{Acks: Unseen},
		&Conclude{Step: StepVerify + 1},
	} {
		if _, _, err := DecodeCommand(AppendCommand(nil, 1, c)); !errors.Is(err, codec.ErrMalformed) {
			t.Errorf("%s: got %v", described{c}, err)
		}
	}
}

func TestEntryFormat(t *testing.T) {
	e := NewEntry(1000, 0)
	e.OpenSession(5, "n")
	e.Commands(5, 3, 2, [][]byte{{0x19, 9}, {0x07, 9, 1}})
	e.Deliver(6, []Grant{{Consumer: ConsumerKey{Session: 5, ID: 1}, Limit: Position{Number: 2, Bytes: 3}, SortKeys: []SortKey{sortKeyOf(4, 7)}}})
	e.Cleanup()
	e.Forwarded(failedRoute, 8)
	e.Operate(2, &Unsubscribe{Key: "k"})
	e.ExpireSession(5)
	want := unhex(t, `02 d00f
		02 0000000000000005 016e
		01 0000000000000005 03 02 02 021909 03070901
		04 06 01 0000000000000005 01 02 03 01 5000000000000007
		05
		06 010a6d712e7379732e646d71 00 00 08
		07 0000000000000002 04 0a00016b
		03 0000000000000005`)
	if !bytes.Equal(e.Bytes(), want) {
		t.Errorf("got  %x\nwant %x", e.Bytes(), want)
	}
}

// TestStoredNumbers pins what logs and snapshots hold as bare numbers, and the limits that give entries their meaning.
func TestStoredNumbers(t *testing.T) {
	for i, status := range []Status{
		OK, Malformed, Fenced, NoDestination, NoSubscription, NotOwner, InUse, Stale,
		Full, RefusedBefore, RolledBack, InDoubt, NoTransaction, OutOfOrder, NoSpace, TooLarge, Gone, Blocked, Backlogged,
	} {
		if int(status) != i {
			t.Errorf("%s is %d, want %d", status, status, i)
		}
	}
	got := []int{
		int(Consumed), int(Unseen), int(Interrupted), int(Failed), int(Expired), int(Undeliverable),
		int(StepCheck), int(StepPrepare), int(StepCommit), int(StepCommitOnePhase), int(StepRollback), int(StepVerify),
		GroupLookahead, timedPerEntry, maxChunks, maxRefusedRanges, maxBranches, maxListedXIDs, int(deadQueuePolicy.MaxDepth), int(deadQueuePolicy.MaxBytes),
		int(Overflowed), int(Shed), int(Purged), int(Moved), int(Redriven), tombstoneCleanups, keysPerCleanup, markMillis, markShare, maxMarks, maxScanned,
		int(Suspected), int(Accused), int(Cleared), int(FailedTogether), MaxSuspicion, ProvenSuspicion, batchRetries, sharedFailureMargin,
	}
	want := []int{
		1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6, 10_000, 4096, 254, 16_384, 4096, 10_000, 1_000_000, 1 << 30,
		7, 8, 9, 10, 11, 2880, 65_536, 100, 32, 2048, 65_536,
		12, 13, 14, 15, 6, 2, 4, 16,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
	m, send := new(message.Message), new(Send)
	m.Properties.Set("JMSXGroupID", message.String("a"))
	if send.Describe(m); send.Group != 0xe40c292c {
		t.Errorf("group a hashes to %x", send.Group)
	}
}

func TestUnreadableEntriesAreErrors(t *testing.T) {
	for text, cause := range map[string]string{
		"":           "ends early",
		"7f 00":      "version 127",
		"01 00 7f":   "unknown operation 127",
		"01 00 0300": "ends early",
		"01 00 01 0000000000000005 01 00 01 027f01": "unknown command",
		"02 00 01 0000000000000005 01 00 01 020101": "cannot be read",
		"02 00 01 0000000000000005 01 00 01 020301": "cannot be read",
		"02 00 07 0000000000000005 020a00":          "cannot be read",
		"01 00 01 0000000000000005 01 00 01 022201": "needs version 2",
	} {
		if err := New().Apply(1, unhex(t, text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("entry %q: got %v, want %q", text, err, cause)
		}
	}
}

func TestVersion1RejectedWhatItCouldNotDecode(t *testing.T) {
	r := newReplica()
	e := NewVersionedEntry(format.V1, 0, 0)
	e.OpenSession(1, "node")
	e.Commands(1, 1, 0, [][]byte{AppendCommand(nil, 1, &Connect{Connection: 1, Epoch: 1}), {kindSend, 1}, AppendCommand(nil, 1, &Chunk{Data: []byte("x")})})
	r.apply(t, e.Bytes())
	if len(r.results) != 3 || r.results[1].Result.Status != Malformed || r.results[2].Result.Status != Fenced {
		t.Errorf("the results are %+v", r.results)
	}
}

// richLog leaves something in every part of a snapshot. Session 1 has connections under handles 1 and 2.
func richLog() [][]byte {
	var log [][]byte
	next := uint64(1)
	add := func(build func(*Entry)) {
		e := NewEntry(int64(1000+len(log)), 0)
		build(e)
		log = append(log, e.Bytes())
	}
	run := func(handle uint64, commands ...Command) {
		var encoded [][]byte
		for _, c := range commands {
			encoded = append(encoded, AppendCommand(nil, handle, c))
		}
		add(func(e *Entry) { e.Commands(1, next, 0, encoded) })
		next += uint64(len(commands))
	}
	deliver := func(queue QueueID, consumer, limit uint64) {
		add(func(e *Entry) {
			e.Deliver(queue, []Grant{{Consumer: ConsumerKey{1, consumer}, Limit: Position{limit, 1000}}})
		})
	}
	q, temporary, data := queueNamed("q"), queueNamed(message.TemporaryPrefix+"x"), []byte("body")
	add(func(e *Entry) { e.OpenSession(1, "node") })
	run(1, &Connect{Connection: 11, Epoch: 2, Resumed: true}, &Consume{Consumer: 1, Queue: "q", Selector: "a > 1"},
		&Subscribe{Consumer: 2, Subscription: Subscription{Key: "k", Topic: "t.*", Selector: "a IS NULL", ClientID: "c", Durable: true}},
		&Subscribe{Consumer: 3, Subscription: Subscription{Topic: "t.a"}}, &CreateTemporary{Target{temporary}}, &Claim{Name: "c", Shared: true})
	for i := range uint64(7) {
		run(1, &Send{Destination: q, Priority: 4, Fingerprint: i, Group: uint32(i), Expires: 9000, Numbering: Numbering{Sequence: 2*i + 1, Floor: 1}, Data: data})
	}
	run(1, &Chunk{Data: data}, &Send{Destination: topicNamed("t.a"), Data: data}, &Send{Destination: temporary, Due: 5000, Data: data},
		&Send{Destination: queueNamed(DeadMessageQueue), Forward: Forward{Source: 2, Position: 1}, Data: data})
	add(func(e *Entry) { e.Cleanup() })
	deliver(1, 1, 5)
	deliver(3, 3, 1)
	run(1, &CloseConsumer{Consumer: 3}, &Subscribe{Consumer: 5, Subscription: Subscription{Topic: "u", NoLocal: true}})
	run(1, &Settle{Consumer: 1, Disposition: Failed, Deliveries: []Range{{1, 3}}},
		&Settle{Consumer: 1, Disposition: Undeliverable, Deliveries: []Range{{4, 4}}})
	deliver(1, 1, 7)
	run(1, &Settle{Consumer: 1, Disposition: Consumed, Deliveries: []Range{{7, 7}}, Transaction: 1}, &Send{Destination: q, Transaction: 1, Data: data},
		&Prepare{Serial: 1, Coordinator: 2}, &Prepare{Serial: 2}, &Decide{Commit: Commit{Serial: 2, Slot: 1}, Others: []uint32{3}},
		&Resolve{Tx: TxID{12, 3}}, &Enlist{XID: "x", Serial: 1, Participants: []uint32{1, 2}}, &Conclude{XID: "x", Step: StepPrepare},
		&Enlist{XID: "y", Serial: 4}, &Conclude{XID: "y", Step: StepVerify}, &Enlist{XID: "z", Serial: 5}, &Conclude{XID: "z", Step: StepCommitOnePhase})
	run(3, &Connect{Connection: 13, Epoch: 5, Resumed: true}, &Consume{Consumer: 4, Queue: "r"}, &Send{Destination: queueNamed("r"), Group: 9, Data: data})
	deliver(7, 4, 1)
	run(3, &Settle{Consumer: 4, Disposition: Consumed, Deliveries: []Range{{1, 1}}, Transaction: 1}, &Prepare{Serial: 1}, &Disconnect{})
	run(1, &Configure{Destination: topicNamed("t.b"), Version: 1, Settings: set("suspended=true")})
	run(1, &Remove{Queue: 1, Reason: Moved, Target: Address{Destination: queueNamed("r")}, Messages: []Cursor{{SortKey: sortKeyOf(4, 7)}}, Job: 5}, &CancelJob{Job: 5})
	run(1, &Retarget{Route: failedRoute, Partition: 3}, &Seal{Source: 2, TargetEpoch: 6, Route: failedRoute})
	run(2, &Connect{Connection: 12, Epoch: 1}, &Send{Destination: q, Transaction: 6, Data: data},
		&Settle{Disposition: Consumed, Deliveries: []Range{{1, 1}}, Transaction: 6}, &Chunk{Data: data})

	keyed := func(id byte) []byte { return (&message.Message{ID: message.ID{id}}).Append(nil) }
	configured := queueNamed("s")
	run(4, &Connect{Connection: 14, Epoch: 1}, &Delete{Destination: queueNamed("old"), Version: 3},
		&Configure{Destination: configured, Version: 2, Settings: set("max_depth=2", "when_full=block", "ack_timeout=1m",
			"redelivery_limit=unlimited", "duplicate_key=JMSMessageID", "duplicate_detection=pessimistic")},
		&Consume{Consumer: 6, Queue: "s"}, &Send{Destination: configured, Data: keyed(1)},
		&Send{Destination: configured, Transaction: 1, Data: keyed(2)}, &Send{Destination: configured, CanWait: true, Data: keyed(3)})
	add(func(e *Entry) {
		fail := AppendCommand(nil, 4, &Settle{Consumer: 6, Disposition: Failed, Deliveries: []Range{{0, 256}}})
		for n := range uint64(257) {
			e.Deliver(8, []Grant{{Consumer: ConsumerKey{1, 6}, Limit: Position{n + 1, 1 << 20}}})
			e.Commands(1, next+n, 0, [][]byte{fail})
		}
	})
	next += 257
	run(4, &Refuse{All: true, Add: []message.Destination{q, topicNamed("t.*")}},
		&AddressedChunk{Destination: q}, &Send{Destination: q, Transaction: 2, NoSpace: true})
	return log
}

func replay(t reporter, log [][]byte) *replica {
	r := newReplica()
	for _, entry := range log {
		r.apply(t, entry)
	}
	return r
}

// TestStoredLogsAndSnapshotsAgree checks that each version's stored log, and the stored snapshot of it, still mean the same state.
func TestStoredLogsAndSnapshotsAgree(t *testing.T) {
	var restored *State
	for version := format.V1; version <= format.Latest; version++ {
		replayed := replay(t, hexfixture.Lines(t, "log", version, richLog()))
		audit(t, replayed.State)
		got := written(t, replayed.Snapshot())
		stored := slices.Concat(hexfixture.Lines(t, "snapshot", version, slices.Collect(slices.Chunk(got, 48)))...)
		if version == format.Latest && !bytes.Equal(got, stored) {
			t.Errorf("the log replays to\n%x\nwant\n%x", got, stored)
		}
		var err error
		if restored, err = Restore(bytes.NewReader(stored)); err != nil {
			t.Fatalf("version %d: %v", version, err)
		}
		audit(t, restored)
		if restored.Snapshot().Digest() != replayed.Snapshot().Digest() {
			t.Errorf("version %d: the snapshot restores to another state", version)
		}
	}
	// A part of the state that the fixture leaves empty has no golden bytes.
	unchecked := []string{
		"observer", "spent", "clearing", "cold", "unread", "scratch", // never stored
		"settling",        // it takes thousands of messages; see TestManyDeliveriesReturnInStepsAndInOrder
		"leaving",         // see TestManyTemporariesAreDeletedInSteps
		"forgot",          // see TestWhatIsForgottenEarlyIsNotGuessedAt
		"ackTimers",       // only version 1 sets them, and its fixture has one
		"lapsed",          // it takes a day of cleanups, which would empty the rest; see TestLapsedTombstones
		"former", "users", // no name in the fixture has a user; see TestAnUnscopedNameLeadsOnlyToItsSoleUser
	}
	for name, part := range reflect.ValueOf(*restored).Fields() {
		if part.Kind() != reflect.Pointer {
			continue // a buffer
		}
		for field, value := range part.Elem().Fields() {
			if !slices.Contains(unchecked, field.Name) && (value.IsZero() || value.Kind() == reflect.Map && value.Len() == 0) {
				t.Errorf("the fixture has no %s.%s", name.Name, field.Name)
			}
		}
	}
}

func TestRestoreRefusesWhatItCannotRead(t *testing.T) {
	whole := written(t, replay(t, richLog()).Snapshot())
	for n := range whole {
		if s, err := Restore(bytes.NewReader(whole[:n])); s != nil || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("%d of %d bytes: got %v", n, len(whole), err)
		}
	}
	whole[0] = 127
	if _, err := Restore(bytes.NewReader(whole)); err == nil || !strings.Contains(err.Error(), "version 127") {
		t.Errorf("a newer version: got %v", err)
	}
}

func TestSnapshotReportsWriteError(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	if err := New().Snapshot().Write(writer); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
