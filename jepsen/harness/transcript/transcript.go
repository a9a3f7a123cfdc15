// Package transcript collects a log or an output for a test. It imports nothing of ours, so any package's tests may use it.
package transcript

import (
	"strings"
	"sync"
)

// Buffer can be read while others write to it.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
