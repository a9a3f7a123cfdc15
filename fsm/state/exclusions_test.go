package state

import "testing"

func TestAConsumerDoesNotGetWhatItHasExcluded(t *testing.T) {
	b := newBulk(t)
	b.run(series(MaxExcluded+1, func(uint64) Command { return &Send{Destination: queueNamed("q")} })...)
	b.feed(1, MaxExcluded+1)
	first := b.deliveries[0].Record.SortKey
	b.run(&Settle{Consumer: 1, Disposition: NotHere, Deliveries: everything})
	b.wantStored(MaxExcluded + 1)
	limit := Position{1 << 20, 1 << 40}
	b.propose(func(e *Entry) {
		e.Deliver(1, []Grant{{Consumer: ConsumerKey{1, 1}, Limit: limit}, {Consumer: ConsumerKey{1, 1}, Limit: limit, SortKeys: []SortKey{first}}})
	})
	if q := b.Queues.byID[1]; q.ready.Len() != MaxExcluded || q.totals.Dead != 1 {
		t.Fatalf("%d are ready and %d dead", q.ready.Len(), q.totals.Dead)
	}

	// Those that another consumer has taken no longer count.
	b.feed(2, MaxExcluded)
	b.run(&Send{Destination: queueNamed("q")})
	next, _ := b.Queues.byID[1].ready.First()
	b.propose(func(e *Entry) {
		e.Deliver(1, []Grant{{Consumer: ConsumerKey{1, 1}, Limit: limit, SortKeys: []SortKey{next.SortKey}}})
	})
	b.run(&Settle{Consumer: 1, Disposition: NotHere, Deliveries: everything})
	if q := b.Queues.byID[1]; q.ready.Len() != 1 || q.totals.Dead != 1 || q.totals.Redelivered != MaxExcluded {
		t.Fatalf("%d are ready, and the totals are %+v", q.ready.Len(), q.totals)
	}
}

func TestAnExcludedMessageWhoseTimeHasRunOutExpires(t *testing.T) {
	b := newBulk(t)
	b.run(&Send{Destination: queueNamed("q"), Expires: 100})
	b.feed(1, 1)
	b.now = 100
	b.run(&Settle{Consumer: 1, Disposition: NotHere, Deliveries: everything})
	if view, _ := b.Consumers.View(ConsumerKey{1, 1}); view.Excludes || b.Queues.byID[1].totals.Expired != 1 {
		t.Errorf("%+v, %+v", view, b.Queues.byID[1].totals)
	}
}
