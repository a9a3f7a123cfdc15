package checker

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/storage/vfs/faulty"
)

// Replicas checks the replicas, by node, of an idle cluster: each group has the given number of replicas, all with the
// same entries applied and the same state, and no transaction is unfinished.
func Replicas(byNode map[string][]faulty.Replica, want map[string]int) (found []Anomaly) {
	for _, group := range slices.Sorted(maps.Keys(want)) {
		var shown []string
		digests, diverged, unfinished := map[uint64]string{}, false, 0
		for _, node := range slices.Sorted(maps.Keys(byNode)) {
			for _, r := range byNode[node] {
				if r.Group != group {
					continue
				}
				shown = append(shown, fmt.Sprintf("%s has %.12s at entry %d", node, r.Digest, r.Applied))
				other, met := digests[r.Applied]
				diverged, digests[r.Applied], unfinished = diverged || met && other != r.Digest, r.Digest, max(unfinished, r.Unfinished)
			}
		}
		switch states := strings.Join(shown, "; "); {
		case diverged:
			found = append(found, anomaly(Diverged, nil, "%s: %s", group, states))
		case len(digests) != 1 || len(shown) != want[group]:
			found = append(found, anomaly(Stuck, nil, "the %d replicas of %s have not all applied the same entries: %s", want[group], group, states))
		case unfinished > 0:
			found = append(found, anomaly(Stuck, nil, "%s has %d unfinished transactions", group, unfinished))
		}
	}
	return found
}
