package inspect

import (
	"slices"
	"testing"

	"github.com/quoratemq/quorate/cluster/poll"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
)

func queue(name string) message.Destination {
	return message.Destination{Kind: message.Queue, Name: name}
}

func TestStatusBelievesOnlyTheLatestLeader(t *testing.T) {
	reports := map[string]replicas.Report{
		"deposed": {
			Groups: map[uint32]replicas.GroupReport{1: {Term: 4, Leading: true, Unfinished: 9}},
			Queues: []QueueStatus{{QueueStats: state.QueueStats{Name: "busy", Ready: 9}, Partition: 1, Counted: true}},
		},
		"leader": {
			Groups: map[uint32]replicas.GroupReport{1: {Term: 5, Leading: true, Unfinished: 2}},
			Queues: []QueueStatus{{QueueStats: state.QueueStats{Name: "busy", Ready: 3}, Partition: 1, Counted: true}, {QueueStats: state.QueueStats{Topic: "t"}, Partition: 1}, {QueueStats: state.QueueStats{Topic: "t"}, Partition: 1}},
		},
	}
	decision := meta.Plan("c", []meta.Node{{ID: "leader"}, {ID: "deposed"}, {ID: "dead"}}, 1, 3)
	s := poll.NewResult(decision.Layout(), reports, nil)
	p := groupStatus(s, s.Layout.Groups[1])
	if p.Leader != "leader" || p.Term != 5 || p.Unfinished != 2 || p.Missing != nil {
		t.Errorf("partition is %+v", p)
	}
	recorded := []*meta.Destination{{Name: queue("busy"), Partition: 1}, {Name: queue("idle"), Partition: 1}, {Name: queue("away"), Partition: 2}}
	queues, subscriptions := queueStatuses(recorded, []PartitionStatus{p, {ID: 2}}, reports)
	want := []QueueStatus{{QueueStats: state.QueueStats{Name: "away"}, Partition: 2}, {QueueStats: state.QueueStats{Name: "busy", Ready: 3}, Partition: 1, Counted: true}, {QueueStats: state.QueueStats{Name: "idle"}, Partition: 1, Counted: true}}
	if !slices.Equal(queues, want) || len(subscriptions) != 2 {
		t.Errorf("queues are %+v and subscriptions %+v", queues, subscriptions)
	}
}
