package server

import (
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/admin"
)

// capKeys names the settings that cap a purpose.
var capKeys = [memory.Purposes]string{
	memory.Deliveries: "client_memory", memory.Transactions: "transaction_memory or transaction_max_bytes", memory.Cache: "cache_bytes",
}

// Budget returns the node's budget of memory, or says why it cannot have the one that is set.
func (c *Config) Budget() (*memory.Budget, error) {
	size := memory.Config{Total: c.MemoryBudget, Caps: c.Session.Caps()}
	size.Caps[memory.Cache] = c.Cluster.CacheBytes
	if size.Total == 0 {
		size.Total = memory.DefaultTotal(c.AvailableMemory)
	}
	// One transaction must leave a part of the memory to others.
	if need := c.Session.TransactionMaxBytes / 4 * 5; c.Session.TransactionMemory == 0 && need > memory.New(size).Cap(memory.Transactions) {
		size.Caps[memory.Transactions] = need
	}
	if c.MemoryBudget == 0 {
		size.Total = size.Raised()
	}
	return memory.New(size), size.Check(capKeys)
}

func memoryMetrics(b *memory.Budget) func(*admin.Exposition) {
	return func(e *admin.Exposition) {
		e.Family("quorate_memory_budget_bytes", admin.Gauge, "The node's memory_budget.")
		e.Sample(float64(b.Total()))
		byPurpose := func(name, help string, value func(memory.Purpose) int64) {
			e.Family(name, admin.Gauge, help)
			for p := range memory.Purposes {
				e.Sample(float64(value(p)), "purpose", p.String())
			}
		}
		byPurpose("quorate_memory_used_bytes", "The memory that is held for a purpose.", b.Used)
		byPurpose("quorate_memory_cap_bytes", "The most that a purpose can have.", b.Cap)
		byPurpose("quorate_memory_waiting", "Requests that wait for a purpose's memory.", func(p memory.Purpose) int64 { return int64(b.Waiting(p)) })
	}
}
