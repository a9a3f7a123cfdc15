package consensus

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// slowEntry is a log in which reading one index can hang.
type slowEntry struct {
	raft.LogStore
	index atomic.Uint64
	read  fault
}

func (l *slowEntry) GetLog(index uint64, entry *raft.Log) error {
	if index == l.index.Load() {
		_ = l.read.pass()
	}
	return l.LogStore.GetLog(index, entry)
}

func TestDeposedLeaderSendsNoMixOfTwoLogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := newCluster(t, never, "a", "c", "d")
		var deaf, ignored atomic.Bool
		all.script("c", func(c *conn, request *message) *message {
			if request.kind == kindAppend && deaf.Load() {
				ignored.Store(true)
				return nil
			}
			return agree(c, request)
		})
		a := all.nodes["a"]
		log := &slowEntry{LogStore: a.stores.Log}
		t.Cleanup(log.read.clear)
		a.stores.Log = log
		a.start().Campaign()
		b := startLoner(all, "b")
		must(t, a.change(AddNonvoter, "b"))
		term := a.awaitTerm()
		a.propose("1")
		b.awaitItems("1")

		// While b is busy, a logs two entries that never commit.
		b.disk.appends.hang()
		a.propose("2")
		wait.For(t, "b is busy", b.disk.appends.reached)
		committed := a.Status().LastIndex
		deaf.Store(true)
		call := proposing(t, term, "old", "old")
		wait.For(t, "a has logged both", func() bool { return ignored.Load() && a.Status().LastIndex == committed+2 })

		// a reads the first for b, and c replaces both before it reads the second.
		log.read.hang()
		log.index.Store(committed + 2)
		b.disk.appends.clear()
		wait.For(t, "a is between the two", log.read.reached)
		log.index.Store(0)
		replacement := appendOf(term.number+1, committed, term.number, committed, "new", "new")
		replacement.from = "c"
		a.accept(replacement)
		wantError(t, result(t, call), ErrUnknown)
		log.read.clear()

		// If b took the mix, it would pass for c's log.
		probe := appendOf(term.number+1, committed+2, term.number+1, committed+2)
		probe.from = "c"
		synctest.Wait() // whatever a was going to send has arrived
		if b.ask(probe).ok {
			wait.For(t, "b has applied them", func() bool { return len(b.machine.get()) == 4 })
			t.Fatalf("b applied %q, but the leader's log ends in two new entries", b.machine.get())
		}
	})
}
