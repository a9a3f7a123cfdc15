// Quorate is a replicated JMS message broker. This command runs its nodes and
// talks to them.
//
// Results go to standard output and logs to standard error. A failure is one
// line on standard error and exit code 1, or 2 if the command line was wrong.
//
// The commands are in the packages under internal: serve, dev, cli (those that
// use the HTTP API), messaging, listen and data. They share config, connect,
// command, input, output and tomlfile. Package wire/server assembles a node.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/cli"
	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/data"
	"github.com/quoratemq/quorate/cmd/quorate/internal/dev"
	"github.com/quoratemq/quorate/cmd/quorate/internal/listen"
	"github.com/quoratemq/quorate/cmd/quorate/internal/messaging"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/cmd/quorate/internal/serve"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once

	// Whatever fails before a command runs is cobra refusing the command line.
	running := false
	root := newRootCommand()
	root.PersistentPreRun = func(*cobra.Command, []string) { running = true }

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return
	}
	if !running || errors.As(err, new(command.UsageError)) {
		fmt.Fprintf(os.Stderr, "quorate: %s (see %s --help)\n", output.OneLine(err.Error()), cmd.CommandPath())
		os.Exit(command.ExitUsage)
	}
	fmt.Fprintf(os.Stderr, "quorate: %s\n", output.OneLine(err.Error()))
	os.Exit(command.ExitFailure)
}

func newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	build := describeBuild()
	root := &cobra.Command{
		Use:   "quorate",
		Short: "A JMS message broker whose queues are replicated by Raft",
		Example: `  quorate dev                  # three nodes on this machine
  quorate send orders hello    # in another terminal
  quorate receive orders --count 1`,
		Version:       build.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(dev.Command(), serve.Command(build.Version), messaging.SendCommand(), messaging.ReceiveCommand(),
		listen.Command(), cli.StatusCommand(), messaging.BenchCommand(), data.VerifyCommand(), newVersionCommand(build))
	root.AddCommand(cli.Commands()...)
	root.AddCommand(data.BackupCommand(), data.RestoreCommand(), data.RecoverCommand())
	return root
}
