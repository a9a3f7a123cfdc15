package replicas

import (
	"reflect"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
)

func TestAReportArrivesWhole(t *testing.T) {
	want := Report{
		Draining: true,
		Groups: map[uint32]GroupReport{1: {
			Number: 7, Fault: "f", Lost: true, Term: 2, Leading: true, Applied: 3, Unfinished: 4, Configuration: 5,
			Peers: []PeerReport{{ID: meta.ReplicaID{Node: "i", Number: 1}, Voter: true, Installing: true, Behind: 6}},
		}},
		Queues: []QueueStatus{{QueueStats: state.QueueStats{Name: "a", Topic: "t", Ready: 1, Held: 2, Scheduled: 3, Consumers: 4, Bytes: 5,
			Totals: state.Totals{Enqueued: 1, Acknowledged: 2, Redelivered: 3, Expired: 4, Dead: 5, Duplicates: 6, Dropped: 7}}, Partition: 2, Counted: true}},
	}
	if got := roundTrip(t, want); !reflect.DeepEqual(got, want) {
		t.Errorf("%+v became %+v", want, got)
	}
}

func roundTrip(t testing.TB, sent Report) (received Report) {
	data, err := cbor.Marshal(sent)
	if err == nil {
		err = cbor.Unmarshal(data, &received)
	}
	if err != nil {
		t.Fatal(err)
	}
	return received
}

// BenchmarkLargestReport encodes and decodes as many queues as a cluster can have, all in use.
func BenchmarkLargestReport(b *testing.B) {
	queue := QueueStatus{QueueStats: state.QueueStats{Name: "orders.eu.12345", Ready: 9, Consumers: 1, Bytes: 9000, Totals: state.Totals{Enqueued: 99_999, Acknowledged: 99_990}}, Partition: 1, Counted: true}
	report := Report{Queues: slices.Repeat([]QueueStatus{queue}, 100_000)}
	for b.Loop() {
		roundTrip(b, report)
	}
}
