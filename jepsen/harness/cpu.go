package harness

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// CPUTime returns what the processes have used so far, in the kernel too. It skips the test except on Linux.
func CPUTime(t testing.TB, pids ...int) (total time.Duration) {
	t.Helper()
	const tick = 10 * time.Millisecond
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			t.Skipf("this needs Linux's /proc: %v", err)
		}
		_, rest, _ := strings.Cut(string(stat), ") ")
		for _, field := range strings.Fields(rest)[11:13] {
			ticks, err := strconv.Atoi(field)
			Check(t, err)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}
