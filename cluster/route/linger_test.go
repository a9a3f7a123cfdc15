package route

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/groupcommit"
)

func TestRequestWaitsForBlockingProducersAlone(t *testing.T) {
	send := func(size int) state.Command { return &state.Send{Destination: orders, Data: make([]byte, size)} }
	acks := func(count uint64) state.Command {
		return &state.Settle{Disposition: state.Consumed, Deliveries: []state.Range{{First: 1, Last: count}}}
	}
	for name, c := range map[string]struct {
		leader              string
		answered, size      int
		meanwhile, returned int // sends during the commit, and after it
		then                state.Command
		consumer            *listener // it gives more credit
		held                time.Duration
	}{
		"few are back":             {answered: 64, returned: 47, held: groupcommit.MaxRequestLinger},
		"most are back":            {answered: 64, returned: 48},
		"batched acks":             {answered: 64, returned: 1, then: acks(2), held: groupcommit.MaxRequestLinger},
		"an ack that is waited on": {answered: 64, returned: 1, then: acks(1)},
		"early credit":             {answered: 64, returned: 1, consumer: &listener{limit: unlimited}, held: groupcommit.MaxRequestLinger},
		"credit that ran out":      {answered: 64, returned: 1, consumer: &listener{}},
		"a large send":             {answered: 64, returned: 1, then: send(256 << 10)},
		"few producers":            {answered: 15, returned: 1},
		"very many producers":      {answered: 1000, returned: 96},
		"large messages":           {answered: 64, size: 4 << 10, returned: 1},
		"senders that do not wait": {answered: 64, meanwhile: 9, returned: 1},
		"this node leads":          {leader: "here", answered: 64, returned: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &Session{config: Config{Node: "here"}, leader: c.leader, wake: make(chan struct{}, 1)}
			submit := func(count int) {
				for range count {
					(&Channel{session: s}).Submit(send(c.size), nil)
				}
			}
			submit(c.answered + c.meanwhile)
			<-s.wake
			s.nextRequest()
			if err := s.answer(partition.Event{Sequence: uint64(c.answered)}); err != nil {
				t.Fatal(err)
			}

			began := time.Now()
			if submit(c.returned); c.then != nil {
				(&Channel{session: s}).Submit(c.then, nil)
			}
			if c.consumer != nil {
				s.listeners = map[uint64]*listener{1: c.consumer}
				(&Channel{session: s}).Credit(1, unlimited)
			}
			if <-s.wake; time.Since(began) != c.held {
				t.Errorf("%s: the request was held for %v, want %v", name, time.Since(began), c.held)
			}
		})
	}
}

func TestBurstsSeldomHoldUpTheSendAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const bursts = 1000
		s := &Session{leader: "another", wake: make(chan struct{}, 1)}
		began := time.Now()
		for range bursts {
			for _, count := range []int{64, 1} {
				for range count {
					(&Channel{session: s}).Submit(&state.Send{Destination: orders}, nil)
				}
				<-s.wake
				s.nextRequest()
				if err := s.answer(partition.Event{Sequence: s.confirmed + uint64(count)}); err != nil {
					t.Fatal(err)
				}
			}
		}
		if held := time.Since(began) / groupcommit.MaxRequestLinger; held > bursts/20 {
			t.Errorf("%d of %d sends were held", held, bursts)
		}
	})
}
