package nodetest

import (
	"fmt"

	"github.com/quoratemq/quorate/partition/memory"
)

// Leaks says which purposes of a budget still have memory. After its node has closed, none may.
func Leaks(b *memory.Budget) error {
	used := map[string]int64{}
	for p := range memory.Purposes {
		if b.Used(p) != 0 {
			used[p.String()] = b.Used(p)
		}
	}
	if len(used) > 0 {
		return fmt.Errorf("memory was not released: %v", used)
	}
	return nil
}
