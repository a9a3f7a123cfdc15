package command

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

var ErrInterrupted = errors.New("interrupted")

// Interrupted blames Ctrl-C for whatever failed after it.
func Interrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ErrInterrupted
	}
	return err
}

// Within runs step for at most limit, where 0 is no limit, and puts the end of
// its context into a user's words.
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
