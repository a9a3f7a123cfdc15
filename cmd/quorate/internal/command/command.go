// Package command has what the commands share in how they run: exit codes, the
// checks of arguments, confirmation, time-outs and Ctrl-C, and profiling.
package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
)

// The exit codes.
const (
	ExitFailure = 1
	ExitUsage   = 2
)

// UsageError is a mistake in the command line.
type UsageError struct{ error }

// UsageErrorf returns a UsageError.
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
	if len(args) > len(names) && !strings.Contains(cmd.Use, "...") {
		return fmt.Errorf("unexpected argument %q", args[len(names)])
	}
	return nil
}

// Confirm asks a question on the terminal, and fails unless the user agrees.
func Confirm(ctx context.Context, cmd *cobra.Command, question string) error {
	fmt.Fprintf(cmd.ErrOrStderr(), "%s [y/N] ", output.Printable(question))
	answers := make(chan string, 1)
	go func() { // ends with the process
		line, _ := bufio.NewReader(io.LimitReader(cmd.InOrStdin(), 1<<10)).ReadString('\n')
		answers <- line
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	if word := strings.ToLower(strings.TrimSpace(answer)); word != "y" && word != "yes" {
		return errors.New("nothing was done: answer y, or give --yes")
	}
	return nil
}

// ErrInterrupted says that a signal ended the command.
var ErrInterrupted = errors.New("interrupted")

// Interrupted returns ErrInterrupted if ctx has ended, since that is then the likely cause of err.
func Interrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ErrInterrupted
	}
	return err
}

// Within runs step for at most limit, where 0 is no limit. If the context ends,
// the error says "interrupted" or "gave up after ..." in place of Go's own words.
func Within(ctx context.Context, limit time.Duration, step func(context.Context) error) error {
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	err := step(ctx)
	switch {
	case ctx.Err() == nil || !errors.Is(err, ctx.Err()):
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		return rewordedError{err, ctx.Err().Error(), ErrInterrupted.Error()}
	}
	return rewordedError{err, ctx.Err().Error(), fmt.Sprintf("gave up after %v", limit)}
}

type rewordedError struct {
	cause    error
	old, new string
}

func (e rewordedError) Error() string { return strings.Replace(e.cause.Error(), e.old, e.new, 1) }

func (e rewordedError) Unwrap() error { return e.cause }
