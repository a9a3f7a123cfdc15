package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/partition/clock"
)

const (
	// invitationWait is how long a node without data or seeds waits to be invited before it founds a
	// cluster. The controller calls every member each second, so this covers an election as well.
	invitationWait = 6 * time.Second

	maxInvitations  = 16
	invitationPause = 200 * time.Millisecond
)

// noteStranger has a node invited that answered at a member's address under another ID. It may be that
// member with an empty disk. Gossip would invite it too, but only once it has given the member up.
func (m *member) noteStranger(address string, err error) {
	if refused, ok := errors.AsType[*transport.RefusedError](err); ok && refused.Refusal == transport.WrongNode {
		select {
		case m.strangers <- address:
		default: // the next dial notes it again
		}
	}
}

func (m *member) inviteStrangers(ctx context.Context) {
	for {
		select {
		case address := <-m.strangers:
			m.node.former.Invite(ctx, address)
			clock.Sleep(ctx, invitationPause)
		case <-ctx.Done():
			return
		}
	}
}
