package cluster

import (
	"bytes"
	"context"
	"encoding/gob"
	"slices"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/partition"
)

func gobOf[T any](t testing.TB, value T) []byte {
	t.Helper()
	data, err := encodeGob(value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// FuzzTaskQuestions asks a real leader, since some questions go into its log.
func FuzzTaskQuestions(f *testing.F) {
	n := startCluster(f, 1)[0]
	d := n.open(queue("a"))
	n.send(d, state.OK, state.OK, state.OK)
	f.Add(carryTask.name, gobOf(f, carryRequest{Node: "n", Pattern: topic("t.*")}))
	f.Add(figuresTask.name, gobOf(f, partition.StatsQuery{Address: at("a"), History: true}))
	f.Add(subscribersTask.name, gobOf(f, at("a")))
	f.Add(transactionsTask.name, gobOf(f, nothing(false)))
	f.Add(transitsTask.name, gobOf(f, nothing(false)))
	f.Add(listTask.name, gobOf(f, partition.Listing{Address: at("a"), Selector: "n = 1", Limit: 2, BodyBytes: 9}))
	f.Add(sweepTask.name, gobOf(f, partition.JobStep{Address: at("b"), Action: partition.Move, Target: queue("a"), Limit: 1}))
	f.Add(countTask.name, gobOf(f, partition.JobStep{Address: at("a"), Action: partition.Redrive, Selector: "n = 1"}))
	f.Add(unsubscribedTask.name, gobOf(f, []state.Address{{Destination: topic("t"), Subscription: "s"}}))
	f.Add(jobTask.name, gobOf(f, state.JobID(1)))
	f.Add(cancelTask.name, gobOf(f, state.JobID(1)))
	f.Add(resetTask.name, gobOf(f, state.Reset{Address: at("a"), Counters: true}))
	f.Add(resetTask.name, gobOf(f, state.Reset{Address: state.Address{Subscription: "s"}, History: true}))
	f.Add(unsubscribeTask.name, gobOf(f, "s"))
	f.Add(releaseTask.name, gobOf(f, state.Delete{Destination: queue("b"), Version: 1}))
	f.Add(releaseTask.name, gobOf(f, state.Delete{Version: 1}))
	f.Fuzz(func(t *testing.T, name string, question []byte) {
		allocation.Bound(t, allocation.Usual)
		brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond) // it may wait for a revision that never comes
		defer cancel()
		n.member.serveTask(brief, request{name: name, partition: d.Partition, payload: question})

		patient, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if _, err := resetTask.on(patient, n.member, d.Partition, state.Reset{Address: at("a")}); err != nil {
			t.Fatalf("the partition applies nothing after it: %v\n%s", err, &n.log)
		}
	})
}

func FuzzTaskAnswers(f *testing.F) {
	f.Add(uint8(0), gobOf(f, []partition.DestinationStats{{History: []state.Hour{{Start: 1}}, Reasons: []partition.Reason{partition.ReasonEmpty}}}))
	f.Add(uint8(0), boastingFigures(f))
	f.Add(uint8(1), gobOf(f, []partition.Subscriber{{Subscription: "s", Credit: 1}}))
	f.Add(uint8(2), gobOf(f, []partition.Transaction{{Attempts: 1}}))
	f.Add(uint8(3), gobOf(f, []state.Transit{{}}))
	f.Add(uint8(4), gobOf(f, partition.ListPage{Items: []partition.Listed{{Data: []byte("m")}}, More: true}))
	f.Add(uint8(5), gobOf(f, partition.JobStepResult{Count: 1}))
	readers := []func(*testing.T, []byte){
		passOn(figuresTask), passOn(subscribersTask), passOn(transactionsTask), passOn(transitsTask), passOn(listTask), passOn(sweepTask),
	}
	f.Fuzz(func(t *testing.T, pick uint8, data []byte) {
		allocation.Bound(t, allocation.Usual)
		readers[int(pick)%len(readers)](t, data)
	})
}

// passOn returns a check that whatever is read as the task's answer survives another trip.
func passOn[Q, A any](task[Q, A]) func(*testing.T, []byte) {
	return func(t *testing.T, data []byte) {
		if answer, err := decodeGob[A](data); err == nil {
			if _, err := decodeGob[A](gobOf(t, answer)); err != nil {
				t.Fatalf("%+v: %v", answer, err)
			}
		}
	}
}

// boastingFigures claims a million rows, and a million hours in the first.
func boastingFigures(t testing.TB) []byte {
	const million, marker = "\xfd\x0f\x42\x40", 0x33 // as gob writes it; a start that is written as twice that
	var stream bytes.Buffer
	encoder, rows := gob.NewEncoder(&stream), []partition.DestinationStats{{History: []state.Hour{{Start: marker}}}}
	if err := encoder.Encode(rows); err != nil {
		t.Fatal(err)
	}
	first := stream.Len()
	if err := encoder.Encode(rows); err != nil { // without the types this time
		t.Fatal(err)
	}
	value := stream.Bytes()[first+1:]
	types := stream.Bytes()[:first-len(value)-1]
	rowCount, hourCount := bytes.Index(value, []byte{0, 1})+1, bytes.Index(value, []byte{1, 1, 2 * marker})
	value = slices.Concat(value[:rowCount], []byte(million), value[rowCount+1:hourCount], []byte(million), value[hourCount+1:])
	return slices.Concat(types, []byte{byte(len(value))}, value)
}
