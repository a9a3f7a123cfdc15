package consensus

import (
	"io"
	"iter"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// summarizingList keeps summaries across restarts. One that is replayed shows in the list with a mark.
type summarizingList struct {
	*list
	summaries sync.Map
}

func (l *summarizingList) Apply(index uint64, data []byte) {
	l.list.Apply(index, data)
	if string(data) != "no summary" {
		l.summaries.Store(index, data)
	}
}

func (l *summarizingList) Summaries(after uint64) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		for index := after + 1; index < 100; index++ {
			if summary, ok := l.summaries.Load(index); ok && !yield(index, summary.([]byte)) {
				return
			}
		}
	}
}

func (l *summarizingList) ApplySummary(index uint64, summary []byte) bool {
	if string(summary) == "unreadable" {
		return false
	}
	l.list.Apply(index, append([]byte("~"), summary...))
	return true
}

func (n *node) startSummarizing(machine Machine) {
	n.machine.Reset()
	config := n.config()
	config.Machine = machine
	g, err := Open(config)
	must(n.cluster.t, err)
	n.Group = g
	n.cluster.listen(n.name, g.Serve)
}

func TestReplayOfSummariesKeepsMembersAndStillServesSnapshots(t *testing.T) {
	for name, c := range map[string]struct {
		trailing uint64
		want     []string
	}{
		"the log reaches the snapshot": {1, []string{"early", "~one", "no summary", "unreadable", "~two", "no summary", "late"}},
		"the log starts after it":      {0, []string{"early", "one", "no summary", "unreadable", "two", "no summary", "late"}},
	} {
		runInFakeTime(t, name, func(t *testing.T) {
			all := newCluster(t, 200*time.Millisecond, "a")
			a, b := all.nodes["a"], all.add("b")
			machine := &summarizingList{list: a.machine}
			a.startSummarizing(machine)
			a.propose("early")
			must(t, a.Snapshot(t.Context(), c.trailing))
			a.propose("one", "no summary")
			must(t, a.awaitTerm().ChangeMembers(t.Context(), a.Status().ConfigurationIndex, AddNonvoter, "b"))
			a.propose("unreadable", "two", "no summary")
			before := a.Status()

			a.kill()
			a.startSummarizing(machine)
			a.propose("late")
			a.awaitItems(c.want...)
			if s := a.Status(); !slices.Equal(s.Nonvoters, []string{"b"}) || s.ConfigurationIndex != before.ConfigurationIndex {
				t.Errorf("the members were %+v, and are %+v", before, s)
			}
			b.start().awaitItems("early", "one", "no summary", "unreadable", "two", "no summary", "late")
		})
	}
}

// slowSnapshots has something happen while each snapshot is written.
type slowSnapshots struct {
	*summarizingList
	meanwhile func()
}

func (m slowSnapshots) Snapshot() (Snapshot, error) {
	snapshot, err := m.summarizingList.Snapshot()
	return slowSnapshot{snapshot, m.meanwhile}, err
}

type slowSnapshot struct {
	Snapshot
	meanwhile func()
}

func (s slowSnapshot) Persist(w io.Writer) error {
	s.meanwhile()
	return s.Snapshot.Persist(w)
}

func TestFollowerWhoseSnapshotOutlastsItsTrailingLogStillReplaysSummaries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, _ := startTrio(t, steady)
		writing, written := make(chan struct{}), make(chan struct{})
		machine := slowSnapshots{&summarizingList{list: b.machine}, func() {
			close(writing)
			select {
			case <-written:
			case <-t.Context().Done():
			}
		}}
		b.kill()
		b.startSummarizing(machine)
		a.propose("early")
		b.awaitItems("early")

		taken := background(func() error { return b.Snapshot(t.Context(), 1) })
		<-writing
		a.propose("one", "two")
		b.awaitItems("early", "one", "two")
		close(written)
		must(t, result(t, taken))

		b.kill()
		b.startSummarizing(machine)
		if got, want := b.machine.get(), []string{"early", "~one", "~two"}; !slices.Equal(got, want) {
			t.Errorf("it opened with %q, want %q", got, want)
		}
	})
}
