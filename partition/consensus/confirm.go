package consensus

import (
	"context"

	"github.com/quoratemq/quorate/partition/clock"
)

// Confirm returns nil once a majority has answered a heartbeat that was sent after the call began. So no other node
// can have committed anything before the call. Unlike Barrier it writes nothing. The error is ErrNotLeader.
//
// Raft's own VerifyLeader would not do: it also counts the answers to earlier heartbeats.
func (t *Term) Confirm(ctx context.Context) error {
	in := t.instance
	asking, cancel := context.WithCancel(t.ctx)
	defer cancel()
	voters, _ := in.members()
	answers := make(chan struct{}, len(voters))
	for _, node := range voters {
		if node == in.group.config.Self {
			answers <- struct{}{}
		} else if p := in.transport.peer(node); in.group.enter() {
			go func() {
				defer in.group.workers.Done()
				if p.confirm(asking, t.number) {
					answers <- struct{}{}
				}
			}()
		}
	}
	for needed := len(voters)/2 + 1; needed > 0 && asking.Err() == nil; needed-- {
		select {
		case <-answers:
		case <-asking.Done():
		case <-ctx.Done():
			return because(ctx, ErrNotLeader)
		}
	}
	if asking.Err() != nil {
		return ErrNotLeader
	}
	return nil
}

// confirm asks the peer until it accepts a heartbeat of a term, or ctx ends. Only one request is in flight at a time.
func (p *peer) confirm(ctx context.Context, term uint64) bool {
	if p.confirming.lock(ctx) != nil {
		return false
	}
	defer p.confirming.unlock()
	g := p.instance.group
	for {
		reply, err := p.call(confirmTraffic, &message{kind: kindHeartbeat, from: g.config.Self, term: term})
		if err == nil && reply.ok && reply.term == term {
			return true
		} else if !clock.Sleep(ctx, g.timers.election/4) {
			return false
		}
	}
}
