package partition

import (
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/storage"
)

// Capture is a partition's state at one moment, with its bodies kept readable until they are closed.
type Capture struct {
	State *state.Snapshot
	// Messages is as state.State.Messages counts them.
	Messages uint64
	Bodies   *storage.Pin
}

// Capture copies no backlog, so it is quick. The caller holds the group, which has applied up to index.
func (p *Partition) Capture(index uint64) (Capture, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.Err(); err != nil {
		return Capture{}, err
	}
	return Capture{State: p.state.Snapshot(), Messages: p.state.Messages(), Bodies: p.config.Store.Pin(index)}, nil
}
