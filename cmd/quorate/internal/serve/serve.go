// Package serve is `quorate serve`. It runs one node of package wire/server, and
// looks after what belongs to the process: signals, the garbage collector and timers.
package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/config"
	"github.com/quoratemq/quorate/wire/server"
)

const (
	// StopOnEOFFlag ties a node's life to its parent's: the parent holds the
	// node's input open, and the kernel closes it however the parent ends.
	StopOnEOFFlag = "stop-on-eof"
	// NodesFlag says how many nodes share the machine's memory.
	NodesFlag = "nodes-on-machine"

	shutdownTimeout = 30 * time.Second
)

// Command returns `quorate serve`.
func Command(version string) *cobra.Command {
	var stopOnEOF bool
	var nodes uint64
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one node",
		Long: `Run one node until SIGTERM or Ctrl-C. With no flags it is a cluster of one on loopback.

Flags override QUORATE_* variables (QUORATE_CLUSTER_ADVERTISE for --cluster-advertise),
which override the file. These settings have a key and a variable but no flag:
` + wrap(strings.Join(config.KeysWithoutFlags(), ", ")) + `
A cluster port beyond loopback needs cluster_secret.`,
		Example: `  quorate serve
  quorate serve --config /etc/quorate.toml

  # One of three; the others differ in name and addresses.
  QUORATE_CLUSTER_SECRET=$(cat secret) quorate serve --name a --cluster 10.0.0.1:7677 \
      --join 10.0.0.1:7677,10.0.0.2:7677,10.0.0.3:7677 --expect 3`,
		Args: command.ArgumentsOfUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := config.Load(cmd.Flags(), os.Getenv)
			if err != nil {
				return err
			}
			available, _ := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)() // zero if neither is known
			s.Version, s.AvailableMemory = version, available/max(nodes, 1)
			budget, err := s.Budget()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithCancel(cmd.Context())
			defer cancel()
			go paceCollector(ctx, budget.Total())
			relaxTimers()
			if stopOnEOF {
				go func() { // ends with the process
					_, _ = io.Copy(io.Discard, cmd.InOrStdin())
					cancel()
				}()
			}
			return command.WithProfiles(func() error { return serve(ctx, s, cmd.ErrOrStderr()) })
		},
	}
	config.AddFlags(cmd.Flags())
	cmd.Flags().BoolVar(&stopOnEOF, StopOnEOFFlag, false, "shut down when standard input closes")
	cmd.Flags().Uint64Var(&nodes, NodesFlag, 1, "how many nodes share the machine's memory")
	cmd.Flags().Lookup(StopOnEOFFlag).Hidden, cmd.Flags().Lookup(NodesFlag).Hidden = true, true
	return cmd
}

func serve(ctx context.Context, s *config.Settings, log io.Writer) error {
	logger := hclog.New(&hclog.LoggerOptions{Level: s.LogLevel, Output: log})
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
	s.Logger = logger
	node, err := server.Start(s.Config)
	if err != nil {
		return err
	}
	failure := node.Watch(ctx, reload)

	if errors.Is(failure, cluster.ErrRemoved) {
		logger.Info("this node was removed from its cluster; its data directory is of no more use")
		failure = nil
	}

	logger.Info("shutting down")
	closed := make(chan error, 1)
	go func() { closed <- node.Shutdown() }()
	select {
	case err = <-closed:
	case <-time.After(shutdownTimeout):
		// What was confirmed is on disk, so leaving now loses nothing.
		err = fmt.Errorf("still busy after %v", shutdownTimeout)
	}
	switch {
	case failure != nil:
		return fmt.Errorf("the node failed: %w", failure)
	case err != nil:
		return fmt.Errorf("shut down: %w", err)
	}
	logger.Info("stopped")
	return nil
}

var helpLine = regexp.MustCompile(`(.{1,80})(?: |$)`)

// wrap breaks a text into indented lines for --help.
func wrap(text string) string { return helpLine.ReplaceAllString(text, "  $1\n") }
