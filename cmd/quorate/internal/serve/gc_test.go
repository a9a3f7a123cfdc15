package serve

import "testing"

func TestCollectorHeadroom(t *testing.T) {
	const mebibyte = 1 << 20
	for _, c := range []struct {
		name            string
		live, allocated uint64
		percent         int
	}{
		{"before the first collection", 0, 0, 100},
		{"small and idle", 8, 0, 100},
		{"small and lightly loaded", 8, 16, 200},
		{"small and busy", 8, 500, 300},
		{"nearly large and busy", 18, 500, 200},
		{"larger", 64, 500, 50},
		{"a backlog", 1000, 0, minGCPercent},
	} {
		if got := gcPercent(c.live*mebibyte, c.allocated*mebibyte); got != c.percent {
			t.Errorf("%s: %d%%, want %d%%", c.name, got, c.percent)
		}
	}
}

func TestMemoryLimitIsWithinTheBudgetOrAboveTheBacklog(t *testing.T) {
	const budget = 1 << 30
	for live := uint64(0); live < 16*budget; live += 7 << 20 {
		limit := uint64(memoryLimit(budget, live))
		if limit > budget && live < budget*2/3 || limit < live+live*minGCPercent/100 {
			t.Fatalf("with %d MiB live the limit is %d MiB", live>>20, limit>>20)
		}
	}
}
