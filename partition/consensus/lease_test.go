package consensus

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/clock"
)

// To a leader, a stall of its own process looks like answers that all come late.
func TestLeaderWaitsForLateAnswersAsLongAsItsFollowersDo(t *testing.T) {
	for name, c := range map[string]struct {
		silence time.Duration
		stays   bool
	}{"late": {steady + steady/10, true}, "gone": {steady + steady*6/10, false}} {
		runInFakeTime(t, name, func(t *testing.T) {
			all := newCluster(t, steady, "a", "b", "c")
			var silentUntil, answered atomic.Int64
			for _, follower := range []string{"b", "c"} {
				all.script(follower, func(peerConn *conn, request *message) *message {
					clock.Sleep(t.Context(), time.Until(time.UnixMilli(silentUntil.Load())))
					if request.kind == kindHeartbeat {
						answered.Store(time.Now().UnixMilli())
					}
					return agree(peerConn, request)
				})
			}
			a := all.nodes["a"].start()
			a.Campaign()
			term := a.awaitTerm()
			clock.Sleep(t.Context(), steady)
			silentUntil.Store(answered.Load() + c.silence.Milliseconds())
			clock.Sleep(t.Context(), 3*steady)
			if stayed := term.ctx.Err() == nil; stayed != c.stays {
				t.Errorf("after a silence of %v, the leader stayed: %v", c.silence, stayed)
			}
		})
	}
}

func TestStalledFollowerListensBeforeItGrantsAPreVote(t *testing.T) {
	for name, leaderLives := range map[string]bool{"the leader lives": true, "the leader is gone": false} {
		runInFakeTime(t, name, func(t *testing.T) {
			b := newCluster(t, brisk, "a", "b", "c").nodes["b"].start()
			b.cluster.script("a", func(*conn, *message) *message { return nil })
			heartbeat := &message{kind: kindHeartbeat, from: "a", term: 5}
			b.accept(heartbeat)
			// A stalled process runs no timer. When it goes on, raft's may be the first.
			timer := b.instance.Load().contact.timer
			timer.Stop()
			wait.For(t, "raft gives up its leader", func() bool { return b.Status().Leader == "" })
			timer.Reset(0)

			var reply *message
			peerConn := b.connect()
			asked := background(func() (err error) {
				reply, err = peerConn.exchange(&message{kind: kindPreVote, from: "c", term: 6, index: 9, logTerm: 5}, timeout)
				return err
			})
			if synctest.Wait(); leaderLives {
				b.accept(heartbeat)
			}
			if must(t, result(t, asked)); reply.ok == leaderLives {
				t.Errorf("b granted the pre-vote: %v", reply.ok)
			}
		})
	}
}
