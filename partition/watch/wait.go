package watch

import "context"

// Wait receives from ch, and reports whether it did so before ctx ended.
func Wait[T any](ctx context.Context, ch <-chan T) bool {
	select {
	case <-ch:
		return true
	case <-ctx.Done():
		return false
	}
}
