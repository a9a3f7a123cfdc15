package server

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/session"
)

func TestBudgetFollowsTheSettings(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		Config
		total   int64 // zero for any
		refusal string
	}{
		"a large machine":          {Config: Config{AvailableMemory: 64 << 30}, total: 1024 * mib},
		"a small container":        {Config: Config{AvailableMemory: 512 * mib}, total: 256 * mib},
		"set":                      {Config: Config{AvailableMemory: 512 * mib, MemoryBudget: 4096 * mib}, total: 4096 * mib},
		"too small":                {Config: Config{MemoryBudget: 64 * mib}, refusal: "memory_budget is 64 MiB"},
		"raised by client_memory":  {Config: Config{Session: session.Config{ClientMemory: 2048 * mib}}},
		"raised by a transaction":  {Config: Config{Session: session.Config{TransactionMaxBytes: 1024 * mib}}},
		"a cap beyond what is set": {Config: Config{MemoryBudget: 256 * mib, Session: session.Config{ClientMemory: 512 * mib}}, refusal: "client_memory needs 512 MiB"},
	} {
		switch b, err := c.Budget(); {
		case (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal):
			t.Errorf("%s: %v", name, err)
		case err != nil:
		case c.total != 0 && b.Total() != c.total, b.Free(memory.Deliveries) < c.Session.ClientMemory, b.Free(memory.Transactions) < c.Session.TransactionMaxBytes:
			t.Errorf("%s: the budget is %d MiB", name, b.Total()/mib)
		}
	}
}
