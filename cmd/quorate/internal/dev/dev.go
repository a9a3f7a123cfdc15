// Package dev is `quorate dev`, which runs a cluster on this machine with one
// child process for each node. The children end with their parent, however that ends.
package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/config"
	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const (
	defaultPort  = 7676
	portsPerNode = 10
	maxNodes     = 9

	readyTimeout      = time.Minute
	readyPollInterval = 10 * time.Millisecond
)

type options struct {
	nodes int
	data  string
	port  int
}

// Command returns `quorate dev`.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a cluster of real processes on this machine",
		Long: `Run a cluster on loopback, one child process a node, until Ctrl-C.

Node i listens on port + 10*i, with its cluster port one above. Kill a node to watch
the others carry on. Messages stay in the data directory from one run to the next.`,
		Example: `  quorate dev
  quorate dev --nodes 5 --data /tmp/five --port 8000`,
		Args: command.ArgumentsOfUse,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&o.nodes, "nodes", 3, "run `N` nodes")
	flags.StringVar(&o.data, "data", "quorate-dev", "`DIR` for the nodes' data, settings and logs")
	flags.IntVar(&o.port, "port", defaultPort, "client `PORT` of the first node")
	return cmd
}

func (o *options) run(ctx context.Context, out io.Writer) error {
	nodes, err := o.plan()
	if err != nil {
		return err
	}
	if config.FromVariables().TLS.RefusePlainText() {
		return errors.New("dev needs its nodes to accept plain text too: unset QUORATE_TLS_REQUIRED, " +
			"and do not set QUORATE_TLS_CLIENT_AUTH to required; or run nodes with quorate serve")
	}
	lock, err := storage.LockDir(o.data)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }() // nothing was written
	if err := o.checkSize(); err != nil {
		return err
	}
	for _, node := range nodes {
		if err := node.checkPorts(); err != nil {
			return err
		}
	}

	exits := make(chan *child, len(nodes))
	var running sync.WaitGroup
	defer running.Wait()
	alive, stopAll := context.WithCancel(context.WithoutCancel(ctx))
	defer stopAll()
	for _, node := range nodes {
		if err := node.start(alive); err != nil {
			return err
		}
		running.Go(func() {
			_ = node.cmd.Wait() // the outcome is in ProcessState
			exits <- node
		})
	}
	if err := waitUntilReady(ctx, nodes, exits); err != nil || ctx.Err() != nil {
		return err
	}
	if _, err := io.WriteString(out, instructions(nodes)); err != nil {
		return err
	}
	for {
		select {
		case node := <-exits:
			fmt.Fprintf(out, "\n%s (pid %d) has ended: %s. To start it again:\n  %s\n",
				node.Name, node.cmd.Process.Pid, node.exitReason(), node.restartCommand())
		case <-ctx.Done():
			fmt.Fprintln(out, "\nStopping the nodes.")
			return nil
		}
	}
}

func (o *options) plan() ([]*child, error) {
	if o.nodes < 1 || o.nodes > maxNodes {
		return nil, command.UsageErrorf("--nodes must be from 1 to %d", maxNodes)
	}
	if highest := math.MaxUint16 - 1 - (o.nodes-1)*portsPerNode; o.port < 1 || o.port > highest {
		return nil, command.UsageErrorf("--port must be from 1 to %d", highest)
	}
	if o.data == "" {
		return nil, command.UsageErrorf("--data must not be empty")
	}
	loopback := func(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
	nodes, join := make([]*child, o.nodes), make([]string, o.nodes)
	for i := range nodes {
		name, port := nodeName(i), o.port+i*portsPerNode
		join[i] = loopback(port + 1)
		nodes[i] = &child{Name: name, Data: name, Listen: loopback(port), Cluster: join[i], Join: join, Expect: o.nodes, dir: o.data}
	}
	return nodes, nil
}

// checkSize fails if the data directory holds a cluster of another size.
func (o *options) checkSize() error {
	existing := 0
	for ; ; existing++ {
		if _, err := os.Stat(filepath.Join(o.data, nodeName(existing)+".toml")); err != nil {
			break
		}
	}
	if existing != 0 && existing != o.nodes {
		return fmt.Errorf("%s holds a cluster of %s: use --nodes %d, or another --data",
			o.data, output.Counted(existing, "node"), existing)
	}
	return nil
}

// waitUntilReady returns nil when all nodes are ready or ctx has ended.
func waitUntilReady(ctx context.Context, nodes []*child, exits <-chan *child) error {
	deadline := time.Now().Add(readyTimeout)
	for len(nodes) > 0 {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		err := api.Client{Address: nodes[0].Listen}.Ready(attempt)
		cancel()
		if err == nil {
			nodes = nodes[1:]
			continue
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s is not ready after %v: %w (its log is %s)",
				nodes[0].Name, readyTimeout, err, nodes[0].logPath())
		}
		select {
		case node := <-exits:
			return fmt.Errorf("%s did not start: %s", node.Name, node.exitReason())
		case <-ctx.Done():
			return nil
		case <-time.After(readyPollInterval):
		}
	}
	return nil
}

func instructions(nodes []*child) string {
	var text strings.Builder
	fmt.Fprintf(&text, "A cluster of %s is ready.\n\n", output.Counted(len(nodes), "node"))
	table := output.NewTable(&text)
	var addresses []string
	for _, node := range nodes {
		addresses = append(addresses, node.Listen)
		fmt.Fprintf(table, "  %s\tpid %d\t%s\tlog %s\n", node.Name, node.cmd.Process.Pid, node.Listen, node.logPath())
	}
	_ = table.Flush() // a strings.Builder never fails
	var kill, restart string
	if first := nodes[0]; len(nodes) >= 3 { // enough to survive the loss of one
		kill = fmt.Sprintf("  kill -9 %d\n", first.cmd.Process.Pid)
		restart = fmt.Sprintf("  %s   # brings %s back\n", first.restartCommand(), first.Name)
	}
	list, self := strings.Join(addresses, ","), output.ShellWord(os.Args[0])
	fmt.Fprintf(&text, "\nAddress list: %s\nConsole:      http://%s/\n\nTry this in another terminal:\n", list, addresses[0])
	fmt.Fprintf(&text, "  export %s=%s\n  %s send orders hello\n%s", connect.AddressVariable, list, self, kill)
	fmt.Fprintf(&text, "  %s receive orders --count 1\n  %s status\n%s\nCtrl-C stops the cluster.\n", self, self, restart)
	return text.String()
}
