package state

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// reporter is what *testing.T and *rapid.T have in common.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// replica is a State with the log that its records point into, and notes what its observer hears.
type replica struct {
	*State
	log [][]byte
	heard
}

type heard struct {
	results     []KeptResult
	deliveries  []heardDelivery
	closed      []ConsumerKey
	ended       []SessionID
	deliverable []QueueID
	requeued    []SortKey
	workPending bool
}

type heardDelivery struct {
	consumer ConsumerKey
	Unacked
}

func (h *heard) Applied(_ SessionID, sequence uint64, _ Command, result Result) {
	h.results = append(h.results, KeptResult{Sequence: sequence, Result: result})
}

func (h *heard) Operated(token uint64, result Result) { h.Applied(0, token, nil, result) }

func (h *heard) Delivered(k ConsumerKey, held Unacked) {
	h.deliveries = append(h.deliveries, heardDelivery{consumer: k, Unacked: held})
}
func (h *heard) SessionEnded(id SessionID)           { h.ended = append(h.ended, id) }
func (h *heard) ConsumerClosed(k ConsumerKey)        { h.closed = append(h.closed, k) }
func (h *heard) Deliverable(id QueueID)              { h.deliverable = append(h.deliverable, id) }
func (h *heard) Requeued(_ QueueID, sortKey SortKey) { h.requeued = append(h.requeued, sortKey) }
func (h *heard) WorkPending()                        { h.workPending = true }

func newReplica() *replica {
	r := &replica{State: New()}
	r.Observe(&r.heard)
	return r
}

func (r *replica) apply(t reporter, entry []byte) {
	t.Helper()
	r.heard, r.log = heard{}, append(r.log, entry)
	if err := r.Apply(uint64(len(r.log)), entry); err != nil {
		t.Fatalf("apply: %v", err)
	}
}

// restart replaces the state with what a snapshot of it restores to.
func (r *replica) restart(t reporter) {
	t.Helper()
	restored, err := Restore(bytes.NewReader(written(t, r.Snapshot())))
	if err != nil {
		t.Fatalf("restore: %v", err)
	}
	r.State = restored
	r.Observe(&r.heard)
}

// audit fails the test if an invariant of the state is broken.
func audit(t reporter, s *State) {
	t.Helper()
	if err := Audit(s); err != nil {
		t.Fatalf("%v", err)
	}
}

func written(t reporter, snap *Snapshot) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := snap.Write(&out); err != nil {
		t.Fatalf("write snapshot: %v", err)
	}
	return out.Bytes()
}

func (r *replica) read(ref Ref) []byte { return r.log[ref.Index-1][ref.Offset:][:ref.Length] }

// stored returns a record's message, as a leader would read it from the log.
func (r *replica) stored(record Record) []byte {
	data := slices.Clone(r.read(record.Body))
	for _, part := range r.Bodies.Parts(record) {
		data = append(data, r.read(part)...)
	}
	return data
}

// failedRoute is the outbox of failed messages under the default settings.
var failedRoute = Route{Address: Address{Destination: deadMessageQueue}}

// set returns the default settings with some changed, each as "key=value".
func set(changes ...string) settings.Settings {
	var values settings.Values
	for _, change := range changes {
		key, text, _ := strings.Cut(change, "=")
		if err := values.Set(key, text); err != nil {
			panic(err)
		}
	}
	return values.Over(settings.Default())
}

func queueNamed(name string) message.Destination {
	return message.Destination{Kind: message.Queue, Name: name}
}

func topicNamed(name string) message.Destination {
	return message.Destination{Kind: message.Topic, Name: name}
}

// described prints a command with its kind, and costs nothing unless it is printed.
type described struct{ command Command }

func (d described) String() string { return fmt.Sprintf("%T %+v", d.command, d.command) }
