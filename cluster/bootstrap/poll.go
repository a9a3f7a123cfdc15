package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/transport"
)

const pollTimeout = 2 * time.Second

// answers is the result of one poll.
type answers struct {
	views    map[string]view // of other nodes, by ID
	silent   []string        // the seeds that did not answer, with the cause where there is one to fix
	complete bool            // the answers named no node that was not asked
}

// poll asks all seeds and contacts at once. It stops early if one of them has a cluster.
func (b *Bootstrapper) poll(ctx context.Context) answers {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	asked := lo.Keyify(b.config.Seeds)
	b.mu.Lock()
	for _, m := range b.contacts {
		asked[m.Address] = struct{}{}
	}
	b.mu.Unlock()

	var (
		s        = answers{views: make(map[string]view)}
		wg       sync.WaitGroup
		answered = make(map[string]bool)  // by address; true if another node did
		refusals = make(map[string]error) // by address
	)
	ask := func(address, resolved string) {
		v, err := b.exchange(ctx, resolved, pollTimeout)
		b.mu.Lock()
		defer b.mu.Unlock()
		if err != nil {
			if refused, ok := errors.AsType[*transport.RefusedError](err); ok {
				refusals[address] = refused
			} else if errors.Is(err, errClone) {
				refusals[address] = err
			}
			return
		}
		other := v.From.ID != b.config.Self.ID
		answered[address] = answered[address] || other
		if !other {
			return
		}
		s.views[v.From.ID] = v
		if !v.Formed() {
			b.learn(v.From)
			b.learn(v.Peers...)
		} else if b.adopt(v); b.state.Formed() {
			cancel()
		}
	}
	for address := range asked {
		wg.Go(func() {
			resolved, _ := transport.Resolve(ctx, address)
			for _, r := range resolved {
				wg.Go(func() { ask(address, r) })
			}
		})
	}
	wg.Wait()

	b.mu.Lock()
	defer b.mu.Unlock()
	b.seedless = true
	for _, seed := range b.config.Seeds {
		other, ok := answered[seed]
		b.seedless = b.seedless && ok && !other
		if !ok && refusals[seed] != nil {
			s.silent = append(s.silent, fmt.Sprintf("%s (%v)", seed, refusals[seed]))
		} else if !ok {
			s.silent = append(s.silent, seed)
		}
	}
	s.complete = lo.EveryBy(lo.Values(b.contacts), func(m gossip.Member) bool { return lo.HasKey(s.views, m.ID) || lo.HasKey(asked, m.Address) })
	return s
}

// explain adds the silent seeds to a reason for waiting.
func (s *answers) explain(reason string) string {
	if len(s.silent) == 0 {
		return reason
	}
	return reason + "; cannot reach " + strings.Join(s.silent, ", ")
}
