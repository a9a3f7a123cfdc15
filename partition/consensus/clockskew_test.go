package consensus

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestLeaderKeepsTheTimeOfTheMajority(t *testing.T) {
	for name, test := range map[string]struct{ b, c, want time.Duration }{
		"one peer ahead":        {time.Hour, 0, 0},
		"one on either side":    {time.Hour, -time.Hour, 0},
		"the leader far ahead":  {-time.Hour, -2 * time.Hour, -time.Hour},
		"the leader far behind": {time.Hour, 2 * time.Hour, time.Hour},
	} {
		runInFakeTime(t, name, func(t *testing.T) {
			c := newCluster(t, 50*time.Millisecond, "a", "b", "c")
			for peer, skew := range map[string]time.Duration{"b": test.b, "c": test.c} {
				c.script(peer, func(conn *conn, request *message) *message {
					reply := agree(conn, request)
					reply.clock = time.Now().Add(skew).UnixMilli()
					return reply
				})
			}
			a := c.nodes["a"].start()
			wait.For(t, "the majority's time", func() bool {
				term, now := a.Leading(), time.Now()
				return term != nil && (term.Wall(now).Sub(now)-test.want).Abs() < time.Minute
			})
		})
	}
}

func TestRepliesTellTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reply := startFollower(t).ask(appendOf(2, 1, 1, 0))
		if time.Since(time.UnixMilli(reply.clock)).Abs() > time.Minute {
			t.Errorf("the reply is %+v", reply)
		}
	})
}
