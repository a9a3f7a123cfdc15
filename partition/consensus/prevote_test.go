package consensus

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestASlowPeerIsAskedForOnePreVoteAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const election = 20 * time.Millisecond
		c := newCluster(t, election, "a", "b", "c")
		var asked atomic.Int32
		c.script("a", func(*conn, *message) *message {
			asked.Add(1)
			return nil
		})
		began := time.Now()
		b := c.nodes["b"].start()
		wait.For(t, "it was asked again", func() bool { return asked.Load() >= 2 })
		if waited := time.Since(began); waited < timersFor(election).control {
			t.Errorf("it was asked again after %v, with the first request still open", waited)
		}
		b.kill()
	})
}
