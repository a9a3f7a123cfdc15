package jepsen

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

const messages = 100_000

// injectWhileSending applies a fault while sends are in flight.
func (w *workload) injectWhileSending(fault func()) {
	w.t.Helper()
	for w.inFlight() == 0 {
		w.send(100)
	}
	fault()
}

func (w *workload) sendRest() {
	w.t.Helper()
	w.send(messages - len(w.sends))
}

func TestEachNodeKilledInTurn(t *testing.T) {
	c := harness.Start(t, harness.Options{})
	w := newWorkload(t, c, c.AddressList(), "numbers")
	w.consume(c.AddressList())
	for _, node := range c.Nodes {
		w.send(messages / 10)
		w.injectWhileSending(node.Kill)
		w.send(messages / 10)
		node.Start()
		w.send(messages / 10)
		node.WaitReady()
	}
	w.sendRest()
	w.finish()
	if w.producerBreaks.Load() == 0 || w.consumerBreaks.Load() == 0 {
		t.Error("the kills missed the clients' nodes")
	}
}

func TestAllNodesKilledAtOnce(t *testing.T) {
	c := harness.Start(t, harness.Options{})
	w := newWorkload(t, c, c.AddressList(), "numbers")

	// First with all that was confirmed lying on disk, then with a consumer at work.
	w.send(messages / 3)
	w.injectWhileSending(c.RestartAll)
	w.consume(c.AddressList())
	w.send(messages / 3)
	w.injectWhileSending(c.RestartAll)
	w.sendRest()
	w.finish()
}

func TestEachNodeShutDownInTurn(t *testing.T) {
	c := harness.Start(t, harness.Options{})
	w := newWorkload(t, c, c.AddressList(), "numbers")
	w.consume(c.AddressList())
	for _, node := range c.Nodes {
		w.send(5000)
		w.injectWhileSending(node.Stop)
		w.send(5000)
		node.Restart()
	}
	w.finish()
}

func TestLeaderChangeIsInvisibleToClientsOfSurvivors(t *testing.T) {
	for name, fault := range map[string]func(*harness.Node){"killed": (*harness.Node).Kill, "frozen": (*harness.Node).Pause} {
		t.Run(name, func(t *testing.T) {
			c := harness.Start(t, harness.Options{})
			newWorkload(t, c, c.AddressList(), "numbers") // creates the queue
			// Leaders may still move to spread out, so the choice is checked at the last moment.
			for attempt := 0; ; attempt++ {
				leader := c.LeaderOf("numbers")
				survivors := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *harness.Node) bool { return n == leader })
				w := newWorkload(t, c, survivors[0].Address, "numbers")
				w.consume(survivors[1].Address)
				w.send(10_000)
				if c.LeaderOf("numbers") != leader && attempt < 10 {
					w.finish()
					w.consumer.Close()
					continue
				}
				w.injectWhileSending(func() { fault(leader) })
				w.send(10_000)
				leader.Kill()
				w.finish()
				if breaks := w.producerBreaks.Load() + w.consumerBreaks.Load(); breaks > 0 {
					t.Errorf("clients of the survivors lost %d sockets", breaks)
				}
				return
			}
		})
	}
}

func TestMinorityConfirmsNothingAndSaysWhy(t *testing.T) {
	c := harness.Start(t, harness.Options{})
	w := newWorkload(t, c, c.AddressList(), "numbers")
	w.send(1)
	if err := w.producer.Flush(wait.Context(t)); err != nil {
		t.Fatal(err)
	}

	// The leader is the survivor that could be tempted to confirm.
	survivor := c.LeaderOf("numbers")
	direct := newWorkload(t, c, survivor.Address, "other")
	for _, node := range c.Nodes {
		if node != survivor {
			node.Kill()
		}
	}
	w.send(100)
	direct.send(100)

	wait.For(t, "the client to learn why", func() bool {
		over, cancel := context.WithCancel(t.Context())
		cancel()
		err := w.sends[1].Wait(over)
		return errors.Is(err, client.ErrNoQuorum) && errors.Is(err, client.ErrOutcomeUnknown)
	})
	code, reason := harness.Get(survivor.Address, api.ReadyPath)
	if code != http.StatusServiceUnavailable || !strings.Contains(reason, "no quorum") {
		t.Errorf("/readyz: %d %s", code, reason)
	}
	result := harness.Run(t, "", "send", "numbers", "refused", "--timeout", "3s", "--address", c.AddressList())
	if result.Code != 1 || !strings.Contains(result.Stderr, "no quorum") || strings.Count(result.Stderr, "\n") != 1 {
		t.Errorf("send: %+v", result)
	}
	for _, node := range c.Nodes {
		if node != survivor && !strings.Contains(reason, node.Name) {
			t.Errorf("%q does not name %s", reason, node.Name)
		}
	}
	if w.inFlight() != 100 || direct.inFlight() != 100 {
		t.Errorf("of 100 sends each, only %d and %d are still open", w.inFlight(), direct.inFlight())
	}

	// One more node is a majority again, and what was waiting goes through once.
	c.Nodes[slices.IndexFunc(c.Nodes, func(n *harness.Node) bool { return !n.Up() })].Start()
	c.WaitReady()
	for _, w := range []*workload{w, direct} {
		w.consume(c.AddressList())
		w.finish()
	}
}
