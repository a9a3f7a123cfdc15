package consensus

import (
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestHeldAppendIsReleasedByAWriteOrAMissedHeartbeat(t *testing.T) {
	for name, release := range map[string]func(a *node, p *peer){
		"write":  func(a *node, _ *peer) { a.propose("1") },
		"missed": func(a *node, p *peer) { p.noteBeat(a.Status().Term, false) },
	} {
		t.Run(name, func(t *testing.T) {
			a := newCluster(t, never, "a").nodes["a"].start()
			term := a.awaitTerm().Number()
			in, last := a.instance.Load(), a.Status().LastIndex
			p, mark := in.transport.peer("b"), appendMark{term: term, last: last, commit: last}
			p.mu.Lock()
			p.quiet = idleness{term: term, beatAt: time.Now().Add(never), told: mark, toldAt: time.Now()}
			p.mu.Unlock()

			skipped := make(chan bool, 1)
			held := background(func() error {
				skipped <- p.skips(mark)
				return nil
			})
			wait.For(t, "the append is offered", func() bool {
				in.log.stirred.mu.Lock()
				defer in.log.stirred.mu.Unlock()
				return in.log.stirred.ch != nil
			})
			must(t, a.Snapshot(t.Context(), 1)) // which is no reason to let it go
			if len(skipped) > 0 {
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
