package datadir

import (
	"testing"

	"github.com/quoratemq/quorate/cluster/bootstrap"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func FuzzRecord(f *testing.F) {
	saved := Record{ID: "i", Boot: 1, State: bootstrap.State{Phase: bootstrap.Member, Bootstrap: meta.Plan("c", []meta.Node{{ID: "i"}}, 2, 1)}}
	f.Add(saved.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		r, err := decodeRecord(data)
		if err != nil || !r.State.Formed() {
			return
		}
		if home := r.State.Bootstrap.Home("key"); r.State.Bootstrap.Layout().Groups[home].ID != home {
			t.Fatalf("unusable layout %+v", r.State.Bootstrap)
		}
	})
}
