package route

import (
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
)

func TestLeaderAnnouncesCapacityToAsManyAsFit(t *testing.T) {
	for _, node := range []string{"a", "outsider"} {
		t.Run(node, func(t *testing.T) {
			// The long lease makes ticks rare, so only rounds announce.
			r := newRig(t, partition.Config{SessionLease: time.Hour})
			narrow := settings.Default()
			narrow.MaxDepth, narrow.WhenFull = 2, settings.Block
			if err := r.replica(r.leader()).Operator.Configure(t.Context(), state.Configure{Destination: orders, Version: 1, Settings: narrow}); err != nil {
				t.Fatal(err)
			}
			c := connect(t, r.open(node), 1)
			c.consume(unlimited)
			c.send(0, nil)
			c.send(1, nil)
			c.expect(2, 1)

			announced := make(chan string, 4)
			await := func(name string, messages uint64) (cancel func()) {
				return c.ch.AwaitCapacity(state.CheckCapacity{Destination: orders, Messages: messages}, func() { announced <- name })
			}
			expect := func(want string) {
				t.Helper()
				wait.For(t, "capacity for "+want, func() bool { return len(announced) > 0 })
				if got := <-announced; got != want {
					t.Fatalf("capacity went to %s, want %s", got, want)
				}
			}
			// Events come in order, so an announcement would be here before these results.
			expectNone := func() {
				t.Helper()
				c.call(&state.Release{Name: "free"})
				c.call(&state.Release{Name: "free"})
				if len(announced) > 0 {
					t.Fatalf("%s was told of capacity in a full queue", <-announced)
				}
			}
			consume := func(number uint64) state.Command {
				return &state.Settle{Consumer: 1, Disposition: state.Consumed, Deliveries: []state.Range{{First: number, Last: number}}}
			}

			cancel := await("the cancelled", 1)
			await("the pair", 2)
			await("the first", 1)
			await("the second", 1)
			expectNone()
			cancel()
			r.moveLeader("b")
			expectNone()

			c.call(consume(1))
			expect("the first")
			c.send(2, nil)
			c.awaitConfirmed(3)
			expectNone()
			c.expect(3, 1)
			c.call(consume(2))
			expect("the second")
			c.call(consume(3))
			expect("the pair")
		})
	}
}
