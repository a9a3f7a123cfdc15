// Quorate is a replicated JMS message broker. This command runs its nodes and
// talks to them.
//
// Results go to standard output and logs to standard error. A failure is one
// line on standard error and exit code 1, or 2 if the command line was wrong.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// usageError is a mistake in the command line.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once

	// Whatever fails before a command runs is cobra's verdict on the command line.
	running := false
	root := newRootCommand()
	root.PersistentPreRun = func(*cobra.Command, []string) { running = true }

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return
	}
	if !running || errors.As(err, new(usageError)) {
		fmt.Fprintf(os.Stderr, "quorate: %s (see %s --help)\n", oneLine(err.Error()), cmd.CommandPath())
		os.Exit(exitUsage)
	}
	fmt.Fprintf(os.Stderr, "quorate: %s\n", oneLine(err.Error()))
	os.Exit(exitFailure)
}

func newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "quorate",
		Short: "A JMS message broker whose queues are replicated by Raft",
		Example: `  quorate dev                  # three nodes on this machine
  quorate send orders hello    # in another terminal
  quorate receive orders --count 1`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newDevCommand(), newServeCommand(),
		newSendCommand(), newReceiveCommand(),
		newListenCommand(), newStatusCommand(), newBenchCommand(), newVerifyCommand(), newVersionCommand(),
		newOverviewCommand(), newQueueCommand(), newTopicCommand(), newSubscriptionCommand(),
		newConnectionCommand(), newTransactionCommand(), newUserCommand(),
		newBridgeCommand(), newProviderCommand(), newVariableCommand(), newConfigCommand(),
		newNodeCommand(), newPartitionCommand(), newControllerCommand(),
		newBackupCommand(), newRestoreCommand(), newRecoverCommand(),
	)
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}
