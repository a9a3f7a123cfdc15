package placement

import (
	"testing"

	"github.com/quoratemq/quorate/fsm/meta"
)

func TestThePartitionInMemoryStartsAnewOnlyWhenItsNodeIsGone(t *testing.T) {
	for what, c := range map[string]struct {
		happen func(w *world, holder string)
		silent bool // for long enough to be abandoned
		anew   bool
	}{
		"drained":    {happen: func(w *world, id string) { w.setState(id, meta.Draining) }},
		"outweighed": {happen: func(w *world, _ string) { w.join("") }},
		"silent":     {happen: func(w *world, id string) { w.nodes[id] = Silent }},
		"abandoned":  {happen: func(w *world, id string) { w.nodes[id] = Silent }, silent: true, anew: true},
		"dead":       {happen: func(w *world, id string) { w.nodes[id] = Dead }, anew: true},
		"removed":    {happen: func(w *world, id string) { w.setState(id, meta.Removing) }, anew: true},
	} {
		w := newWorld(t, 3, 3, 0)
		old := Create(w.layout, w.view(), meta.Group{Want: 1, InMemory: true})[0]
		w.amend(meta.Amend{Groups: []meta.Group{old}})
		w.startGroups()
		c.happen(w, old.Preferred)
		v := w.view()
		v.Abandoned = map[string]bool{old.Preferred: c.silent}
		g := w.layout.With(Plan(w.layout, v, true)).Groups[old.ID]
		if len(g.Replicas) != 1 || (g.Replicas[0] != old.Replicas[0]) != c.anew || g.Replicas[0].ReplicaID != g.First[0] || g.Preferred != g.First[0].Node {
			t.Errorf("its node is %s, and it went from %+v to %+v", what, old, g)
		}
	}
}
