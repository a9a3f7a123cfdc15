package watch

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestNotifyWakesEveryWaiterWhoseConditionHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			s            Signal
			level, woken atomic.Int32
		)
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error, 3)
		for _, wanted := range []int32{1, 1, 2} {
			go func() {
				ended <- s.Await(ctx, func() bool { return level.Load() >= wanted })
				woken.Add(1)
			}()
		}
		synctest.Wait()
		level.Store(1)
		s.Notify()
		synctest.Wait()
		if woken.Load() != 2 || <-ended != nil || <-ended != nil {
			t.Fatalf("%d waiters returned, want two without an error", woken.Load())
		}
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Fatalf("the last waiter got %v", err)
		}
	})
}

func TestSetClosesOnlyEarlierChannels(t *testing.T) {
	var v Value[int]
	_, before := v.Get()
	v.Set(7)
	<-before
	value, after := v.Get()
	select {
	case <-after:
		t.Error("a channel was closed without a Set")
	default:
	}
	if value != 7 {
		t.Errorf("got %d, want 7", value)
	}
}
