package command

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

const (
	ExitFailure = 1
	ExitUsage   = 2
)

// UsageError is a mistake in the command line.
type UsageError struct{ error }

func UsageErrorf(format string, args ...any) error {
	return UsageError{fmt.Errorf(format, args...)}
}

// ArgumentsOfUse checks the arguments against the command's Use, in which [X] may be left out and X... repeated.
func ArgumentsOfUse(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	for i, name := range names {
		if !strings.HasPrefix(name, "[") && (i >= len(args) || args[i] == "") {
			return fmt.Errorf("%s is missing", strings.TrimSuffix(name, "..."))
		}
	}
	if strings.Contains(cmd.Use, "...") || len(args) < len(names) {
		return nil
	}
	return NoArguments(cmd, args[len(names):])
}

func NoArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q", args[0])
	}
	return nil
}
