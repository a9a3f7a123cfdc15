package state

import "testing"

func named(producer string, number uint64) *Send {
	return &Send{Destination: queueNamed("q"), Numbering: Numbering{Sequence: number, Producer: NewProducerID("u", producer, "q")}}
}

func TestOnlyAStoredNumberOfANamedProducerIsARepeat(t *testing.T) {
	b := newBulk(t)
	b.want(OK, named("p", 1), named("p", 5), named("other", 5))
	b.wantStored(3)
	b.want(OK, &Disconnect{Final: true}, &Connect{Connection: 2, Epoch: 1}, named("p", 1), named("p", 5))
	b.wantStored(3)
	b.want(OK, named("p", 3), named("p", 3))
	b.wantStored(4)

	b.run(&Configure{Destination: queueNamed("q"), Version: 1, Settings: set("max_depth=4")})
	b.want(Full, named("p", 6))
	b.want(Full, named("p", 6))
	b.want(OK, named("p", 5))
	b.want(OK, &Configure{Destination: queueNamed("q"), Version: 2, Settings: set("max_depth=5")}, named("p", 6), named("p", 6))
	b.wantStored(5)
}

func TestNamedProducersAreRememberedForATime(t *testing.T) {
	b := newBulk(t)
	b.run(named("p", 1))
	for stored := range int64(2) {
		for range RememberedCleanups {
			b.propose((*Entry).Cleanup)
		}
		b.restart(t)
		b.run(named("p", 1))
		b.wantStored(stored + 1)
	}
}

func TestNamedProducersAreBounded(t *testing.T) {
	ps, store := newProducers(), func() Status { return OK }
	send := func(producer, number uint64) bool {
		_, repeat := ps.storeOnce(&Numbering{Sequence: number, Producer: ProducerID{Low: producer}}, store)
		return repeat
	}
	for i := uint64(1); i <= 3*RememberedProducers; i++ {
		if send(i, 1) || i > RememberedProducers && !send(i-RememberedProducers, 1) || ps.count() > 2*RememberedProducers {
			t.Fatalf("producer %d, with %d remembered", i, ps.count())
		}
	}
	for number := uint64(2); number < 200; number += 2 {
		if send(1, number) || !send(1, number) || len(ps.recent[ProducerID{Low: 1}]) > maxStoredRanges {
			t.Fatalf("number %d", number)
		}
	}
}
