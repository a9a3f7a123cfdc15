//go:build faults

package consensus

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"sync"

	"github.com/quoratemq/quorate/storage/vfs/faulty"
)

// running holds, as keys, the groups of this process that have not stopped.
var running sync.Map

func (g *Group) register() {
	running.Store(g, nil)
	context.AfterFunc(g.ctx, func() { running.Delete(g) })
}

// Replicas describes the running replicas. A digest belongs to its index only
// while nothing is being applied, so a caller that sees two differ asks again.
func Replicas() (replicas []faulty.Replica) {
	for key := range running.Range {
		g, hash := key.(*Group), sha256.New()
		r := faulty.Replica{Group: g.config.Logger.Name(), Applied: g.instance.Load().machine.applied.Load()}
		if snapshot, err := g.config.Machine.Snapshot(); err != nil || snapshot.Persist(hash) != nil {
			continue
		}
		r.Digest = hex.EncodeToString(hash.Sum(nil))
		if m, ok := g.config.Machine.(interface{ Unfinished() int }); ok {
			r.Unfinished = m.Unfinished()
		}
		replicas = append(replicas, r)
	}
	return replicas
}
