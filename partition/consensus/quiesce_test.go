package consensus

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestHeldAppendIsReleasedByAWriteOrAMissedHeartbeat(t *testing.T) {
	for name, release := range map[string]func(a *node, p *peer){
		"write":  func(a *node, _ *peer) { a.propose("1") },
		"missed": func(a *node, p *peer) { p.noteHeartbeat(a.Status().Term, false) },
	} {
		runInFakeTime(t, name, func(t *testing.T) {
			a := newCluster(t, never, "a").nodes["a"].start()
			term := a.awaitTerm().number
			in, last := a.instance.Load(), a.Status().LastIndex
			p, mark := in.transport.peer("b"), emptyAppend{term: term, last: last, commit: last}
			p.mu.Lock()
			p.quiescence = quiescence{term: term, heartbeatAt: time.Now().Add(never), acked: mark, ackedAt: time.Now()}
			p.mu.Unlock()

			skipped := make(chan bool, 1)
			held := background(func() error {
				skipped <- p.canSkip(mark)
				return nil
			})
			synctest.Wait()
			must(t, a.Snapshot(t.Context(), 1)) // which is no reason to let it go
			if synctest.Wait(); len(skipped) > 0 {
				t.Fatal("it was not held")
			}
			release(a, p)
			must(t, result(t, held))
			if got := <-skipped; got != (name == "write") {
				t.Errorf("skipped is %v", got)
			}
		})
	}
}
