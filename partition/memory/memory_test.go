package memory

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"
)

const mib, largest = 1 << 20, 64 << 20

// fill has holders take pieces of a size, in turn, until none gets more.
func fill(size int, holders ...*Holder) {
	for more := true; more; {
		more = false
		for _, h := range holders {
			more = h.TryAcquire(size) || more
		}
	}
}

func several(count int, holder func(Purpose) *Holder, p Purpose) (all []*Holder) {
	for range count {
		all = append(all, holder(p))
	}
	return all
}

// ask starts a request, in a bubble, and returns whether it has been granted so far.
func ask(t *testing.T, h *Holder, size int) (granted func() bool) {
	done := make(chan error, 1)
	go func() { done <- h.Acquire(t.Context(), size) }()
	synctest.Wait()
	return func() bool { synctest.Wait(); return len(done) > 0 }
}

func TestNoPurposeTakesAnothersMinimum(t *testing.T) {
	for victim := range Purposes {
		b := New(Config{})
		var sum int64
		for p := range Purposes {
			if p != victim {
				fill(mib, several(50, b.Holder, p)...)
				sum += b.Used(p)
			}
		}
		if minimum := b.accounts[victim].minimum; b.Free(victim) < minimum || sum+minimum > b.Limit() {
			t.Errorf("%v has %d bytes left, and the others hold %d", victim, b.Free(victim), sum)
		}
	}
}

func TestANewcomerFindsRoomForTheLargestMessage(t *testing.T) {
	for name, greedy := range map[string]func(*Budget) []*Holder{
		"one holder":           func(b *Budget) []*Holder { return several(1, b.Holder, Sends) },
		"many lasting holders": func(b *Budget) []*Holder { return several(500, b.LastingHolder, Sends) },
	} {
		for _, size := range []int{mib, largest} {
			b := New(Config{})
			if fill(size, greedy(b)...); !b.Holder(Sends).TryAcquire(largest) || b.Over(Sends) {
				t.Errorf("%s took %d MiB in pieces of %d", name, b.Used(Sends)/mib, size)
			}
		}
	}
}

func TestTheLargestMessagePassesTheSmallestBudgetOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{Total: MinTotal})
		fill(mib, b.LastingHolder(Sends))
		first := b.Holder(Sends)
		if !first.TryAcquire(largest) {
			t.Fatal("it was refused")
		}
		second := ask(t, b.Holder(Sends), largest)
		if second() || !b.Holder(Sends).TryAcquire(Small) {
			t.Fatal("a second one passed, or a small one did not")
		}
		if first.Release(largest); !second() {
			t.Fatal("the second still waits")
		}
	})
}

func TestALargeRequestIsNotPassedForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, sameHolder := range []bool{false, true} {
			b := New(Config{})
			busy := several(20, b.Holder, Sends)
			fill(mib, busy...)
			asker := b.Holder(Sends)
			if sameHolder {
				asker = busy[0]
				fill(mib, asker)
			}
			granted := ask(t, asker, largest)
			for i := 0; !granted(); i++ {
				if h := busy[i%len(busy)]; i > 1000 {
					t.Fatalf("it is starved; same holder: %v", sameHolder)
				} else if h.Held() > 0 {
					h.Release(mib)
					fill(mib, h)
				}
			}
		}
	})
}

func TestAWaiterThatGivesUpLetsOthersOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{})
		h := b.Holder(Sends)
		h.Force(100 * mib)
		ctx, cancel := context.WithCancel(t.Context())
		var err error
		go func() { err = h.Acquire(ctx, 100*mib) }()
		synctest.Wait()
		behind := ask(t, h, mib)
		if behind() || !h.Wanted() || b.Waiting(Sends) != 2 {
			t.Fatal("a holder's requests are not served in order")
		}
		if cancel(); !behind() || !errors.Is(err, context.Canceled) || h.Held() != 101*mib || h.Wanted() {
			t.Fatalf("it returned %v, and %d bytes are held", err, h.Held())
		}
	})
}

func TestAllComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := New(Config{Total: MinTotal})
		before := b.common.Load()
		holders := append(several(2, b.Holder, Sends), b.LastingHolder(Sends), b.Holder(Deliveries))
		var workers sync.WaitGroup
		for range 6 {
			h := rapid.SampledFrom(holders).Draw(t, "holder")
			sizes := rapid.SliceOf(rapid.IntRange(1, largest)).Draw(t, "sizes")
			workers.Go(func() {
				for _, size := range sizes {
					_ = h.Acquire(context.Background(), size) // it never fails
					h.Release(size / 2)
					h.Release(size - size/2)
				}
			})
		}
		workers.Wait()
		if a := &b.accounts[Sends]; b.Used(Sends) != 0 || a.light != 0 || a.lasting != 0 || b.common.Load() != before {
			t.Fatalf("%d bytes are used, %d light and %d lasting", b.Used(Sends), a.light, a.lasting)
		}
	})
}

func TestSizes(t *testing.T) {
	for available, want := range map[uint64]int64{0: 1024, 64 * mib: 128, 512 * mib: 256, 64 << 30: 1024} {
		if got := DefaultTotal(available); got != want*mib {
			t.Errorf("with %d bytes the default is %d", available, got)
		}
	}
	keys := [Purposes]string{Deliveries: "client_memory"}
	c := Config{Total: MaxDefault, Caps: [Purposes]int64{Deliveries: 2 << 30, Transactions: 4 << 30}}
	if err := c.Check(keys); err == nil || !strings.Contains(err.Error(), "4096 MiB") {
		t.Errorf("caps beyond the budget: %v", err)
	}
	if c.Total = c.Raised(); c.Check(keys) != nil {
		t.Errorf("a raised budget: %v", c.Check(keys))
	}
	if low := (Config{Total: MaxDefault, Caps: [Purposes]int64{Cache: mib}}); low.Raised() != MaxDefault {
		t.Errorf("a low cap raised the budget to %d", low.Raised())
	}
	if err := (Config{Total: MinTotal - 1}).Check(keys); err == nil || !strings.Contains(err.Error(), "at least 128 MiB") {
		t.Errorf("a tiny budget: %v", err)
	}
}

func TestASmallReleaseWakesTheHoldersOwnWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Config{})
		b.Holder(Connections).Force(int(b.Cap(Connections)))
		fill(Small, several(64, b.Holder, Connections)...)
		fill(Step, several(64, b.Holder, Connections)...)
		h, granted := b.Holder(Connections), make(chan error, 1)
		h.Force(Step / 2)
		go func() { granted <- h.Acquire(t.Context(), Step/2) }()
		if synctest.Wait(); len(granted) > 0 {
			t.Fatal("it did not wait")
		}
		h.Release(Step / 2)
		if synctest.Wait(); len(granted) == 0 {
			t.Fatal("it still waits")
		}
	})
}
