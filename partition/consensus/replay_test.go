package consensus

import (
	"io"
	"iter"
	"slices"
	"sync"
	"testing"
	"time"
)

// outlinedList keeps outlines across restarts. One that is replayed shows in the list with a mark.
type outlinedList struct {
	*list
	outlines sync.Map
}

func (l *outlinedList) Apply(index uint64, data []byte) {
	l.list.Apply(index, data)
	if string(data) != "not outlined" {
		l.outlines.Store(index, data)
	}
}

func (l *outlinedList) Summaries(after uint64) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		for index := after + 1; index < 100; index++ {
			if outline, ok := l.outlines.Load(index); ok && !yield(index, outline.([]byte)) {
				return
			}
		}
	}
}

func (l *outlinedList) ApplySummary(index uint64, outline []byte) bool {
	if string(outline) == "unreadable" {
		return false
	}
	l.list.Apply(index, append([]byte("~"), outline...))
	return true
}

func (n *node) startOutlined(machine Machine) {
	n.machine.Reset()
	config := n.config()
	config.Machine = machine
	g, err := Open(config)
	must(n.cluster.t, err)
	n.Group = g
	n.cluster.listen(n.name, g.Serve)
}

func TestReplayOfOutlinesKeepsMembersAndStillServesSnapshots(t *testing.T) {
	for name, c := range map[string]struct {
		trailing uint64
		want     []string
	}{
		"the log reaches the snapshot": {1, []string{"early", "~one", "not outlined", "unreadable", "~two", "not outlined", "late"}},
		"the log starts after it":      {0, []string{"early", "one", "not outlined", "unreadable", "two", "not outlined", "late"}},
	} {
		t.Run(name, func(t *testing.T) {
			all := newCluster(t, 200*time.Millisecond, "a")
			a, b := all.nodes["a"], all.add("b")
			machine := &outlinedList{list: a.machine}
			a.startOutlined(machine)
			a.propose("early")
			must(t, a.Snapshot(t.Context(), c.trailing))
			a.propose("one", "not outlined")
			must(t, a.awaitTerm().ChangeMembers(t.Context(), a.Status().ConfigurationIndex, AddNonvoter, "b"))
			a.propose("unreadable", "two", "not outlined")
			before := a.Status()

			a.kill()
			a.startOutlined(machine)
			a.propose("late")
			a.awaitItems(c.want...)
			if s := a.Status(); !slices.Equal(s.Nonvoters, []string{"b"}) || s.ConfigurationIndex != before.ConfigurationIndex {
				t.Errorf("the members were %+v, and are %+v", before, s)
			}
			b.start().awaitItems("early", "one", "not outlined", "unreadable", "two", "not outlined", "late")
		})
	}
}

// slowSnapshots has something happen while each snapshot is written.
type slowSnapshots struct {
	*outlinedList
	meanwhile func()
}

func (m slowSnapshots) Snapshot() (Snapshot, error) {
	snapshot, err := m.outlinedList.Snapshot()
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

func TestFollowerWhoseSnapshotOutlastsItsTrailingLogStillReplaysOutlines(t *testing.T) {
	a, b, _ := startTrio(t, steady)
	writing, written := make(chan struct{}), make(chan struct{})
	machine := slowSnapshots{&outlinedList{list: b.machine}, func() {
		close(writing)
		select {
		case <-written:
		case <-t.Context().Done():
		}
	}}
	b.kill()
	b.startOutlined(machine)
	a.propose("early")
	b.awaitItems("early")

	taken := background(func() error { return b.Snapshot(t.Context(), 1) })
	<-writing
	a.propose("one", "two")
	b.awaitItems("early", "one", "two")
	close(written)
	must(t, result(t, taken))

	b.kill()
	b.startOutlined(machine)
	if got, want := b.machine.get(), []string{"early", "~one", "~two"}; !slices.Equal(got, want) {
		t.Errorf("it opened with %q, want %q", got, want)
	}
}
