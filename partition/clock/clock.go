//go:build !faults

package clock

import "time"

// Wall returns what the node's wall clock shows at the instant t.
func Wall(t time.Time) time.Time { return t }
