package server

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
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

func TestMetricsShowTheBudgetByPurpose(t *testing.T) {
	address := harness.Loopback(harness.ReservePorts(t))
	s, err := Start(Config{
		Listen: address, MemoryBudget: 256 << 20, Logger: hclog.NewNullLogger(),
		Cluster: cluster.Config{Name: "solo", DataDir: t.TempDir(), Listen: "127.0.0.1:0"},
	})
	if err != nil {
		t.Fatal(err)
	}
	budget := s.broker.Memory()
	holder := budget.Holder(memory.Transfers)
	holder.Force(5 << 20)
	granted := make(chan error)
	go func() { granted <- holder.Acquire(t.Context(), 1<<30) }()
	for _, want := range []string{
		fmt.Sprint("quorate_memory_budget_bytes ", float64(256<<20)),
		fmt.Sprint(`quorate_memory_used_bytes{purpose="transfers"} `, float64(5<<20)),
		fmt.Sprint(`quorate_memory_cap_bytes{purpose="sends"} `, float64(72<<20)),
		`quorate_memory_used_bytes{purpose="sends"} 0`, `quorate_memory_waiting{purpose="transfers"} 1`,
	} {
		wait.For(t, want, func() bool { _, text := harness.Get(address, "/metrics"); return strings.Contains(text, want+"\n") })
	}
	holder.Release(5 << 20)
	err = <-granted
	holder.Release(holder.Held())
	if err := errors.Join(err, s.Shutdown(), nodetest.Leaks(budget)); err != nil {
		t.Error(err)
	}
}
