package harness

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// Node is one `quorate serve`. Changes to its fields count from its next Start.
type Node struct {
	Name string
	// Address is the client port as HOST:PORT, and Port its number.
	Address string
	Port    int
	// ClusterAddress is the cluster port as HOST:PORT.
	ClusterAddress string
	DataDir        string
	// Join is its --join list. Args and Env come on top of the flags above.
	Join, Args, Env []string
	// Binary, if set, is what this node runs in place of the cluster's.
	Binary string
	// MayExit says that the node may end by itself, as one does that is removed.
	MayExit bool

	t            testing.TB
	cluster      *Cluster
	relay        *relay // nil unless the cluster is Proxied
	expect       int
	proxyAddress string
	runs         []*Process
	up           bool // it was started, and has not been killed or stopped since
}

func (n *Node) process() *Process { return n.runs[len(n.runs)-1] }

// Pid returns the ID of the node's latest process.
func (n *Node) Pid() int { return n.process().Pid() }

// Up reports whether the node was started and not killed or stopped since.
func (n *Node) Up() bool { return n.up }

// Start starts a node that is down, and returns without waiting for it.
func (n *Node) Start() {
	n.t.Helper()
	if n.up {
		n.t.Fatalf("%s is already running", n.Name)
	}
	if n.relay != nil {
		n.relay.open()
	}
	n.runs = append(n.runs, spawn(n.t, n.command()))
	n.up = true
}

func (n *Node) command() Command {
	args := []string{"serve", "--name", n.Name, "--data", n.DataDir, "--listen", n.Address, "--cluster", n.ClusterAddress}
	if len(n.Join) > 0 {
		args = append(args, "--join", strings.Join(n.Join, ","))
	}
	if n.expect > 0 {
		args = append(args, "--expect", strconv.Itoa(n.expect))
	}
	return Command{Binary: cmp.Or(n.Binary, n.cluster.options.Binary), Nice: n.cluster.options.Nice, Args: append(args, n.Args...), Env: n.Env}
}

// ID asks the node for its identity.
func (n *Node) ID() string {
	n.t.Helper()
	return n.Status().NodeID
}

// WaitExit waits for the node to end by itself.
func (n *Node) WaitExit() Result {
	n.t.Helper()
	result := n.process().Wait()
	n.up = false
	return result
}

// Restart kills the node if it is up, starts it and waits until it is ready.
// To bring back a majority, Start each node and then call Cluster.WaitReady.
func (n *Node) Restart() {
	n.t.Helper()
	n.Kill()
	n.Start()
	n.WaitReady()
}

// Kill ends the node with SIGKILL and waits until it has gone.
func (n *Node) Kill() {
	n.t.Helper()
	n.signalKill()
	n.process().Kill()
}

func (n *Node) signalKill() {
	n.t.Helper()
	if n.relay != nil {
		n.relay.close()
	}
	n.signalStop(syscall.SIGKILL)
}

// Terminate sends SIGTERM and does not wait. Call Kill before the next Start.
func (n *Node) Terminate() { n.signalStop(syscall.SIGTERM) }

func (n *Node) signalStop(signal syscall.Signal) {
	n.t.Helper()
	if n.up && !n.MayExit && !n.process().Running() {
		result := n.process().Wait()
		lines := strings.Split(strings.TrimSpace(result.Stderr), "\n")
		n.cluster.options.Crashed(fmt.Sprintf("%s exited by itself with code %d: %s", n.Name, result.Code, lines[len(lines)-1]))
	}
	n.up = false
	n.process().Signal(signal)
}

// Stop sends SIGTERM, and fails the test unless the node then exits with 0.
func (n *Node) Stop() {
	n.t.Helper()
	n.process().Signal(syscall.SIGTERM)
	if result := n.WaitExit(); result.Code != 0 {
		n.t.Fatalf("%s exited with code %d after SIGTERM", n.Name, result.Code)
	}
}

// Pause freezes the node with SIGSTOP. Its sockets stay open and silent.
func (n *Node) Pause() { n.process().Signal(syscall.SIGSTOP) }

// Resume lets a paused node run again.
func (n *Node) Resume() { n.process().Signal(syscall.SIGCONT) }

// Log returns all that the node has logged, over all its runs.
func (n *Node) Log() string {
	var logs []string
	for _, run := range n.runs {
		logs = append(logs, run.Stderr())
	}
	return strings.Join(logs, "---- restarted ----\n")
}

// Starting reports whether the node is up and has not yet joined a cluster.
func (n *Node) Starting() bool {
	return n.up && !strings.Contains(n.process().Stderr(), "member of a cluster")
}

// WaitReady waits until the node answers /readyz with 200.
func (n *Node) WaitReady() {
	n.t.Helper()
	wait.For(n.t, n.Name+" to be ready", func() bool {
		if !n.process().Running() {
			n.t.Fatalf("%s exited before it was ready", n.Name)
		}
		return n.Ready()
	})
}

// Ready reports whether the node answers /readyz with 200.
func (n *Node) Ready() bool {
	code, _ := Get(n.Address, api.ReadyPath)
	return code == http.StatusOK
}

// Status returns the cluster as this node sees it.
func (n *Node) Status() api.Status {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	status, err := api.Client{Address: n.Address}.Status(ctx)
	if err != nil {
		n.t.Fatalf("status of %s: %v", n.Name, err)
	}
	return status
}

// Run runs a command of quorate against this node, and fails the test unless it succeeds.
func (n *Node) Run(t testing.TB, stdin string, args ...string) Result {
	t.Helper()
	result := Run(t, stdin, append(args, "--address", n.Address)...)
	if result.Code != 0 {
		t.Fatalf("%q: %+v", args, result)
	}
	return result
}
