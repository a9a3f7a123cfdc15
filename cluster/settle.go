package cluster

import (
	"context"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
)

func (m *member) takeEffect(ctx context.Context, _ message.Destination, _ uint64) error {
	m.spread(ctx)
	return nil
}

func (m *member) prepare(context.Context, *meta.Destination) error { return nil }
