//go:build faults

package clock

import (
	"sync/atomic"
	"time"
)

var skew atomic.Int64

// Wall returns what the node's wall clock shows at the instant t.
func Wall(t time.Time) time.Time { return t.Round(0).Add(time.Duration(skew.Load())) }

// SetSkew puts the wall clock ahead of the true time, or behind it.
func SetSkew(d time.Duration) { skew.Store(int64(d)) }
