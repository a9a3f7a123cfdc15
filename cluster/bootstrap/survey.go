package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/transport"
)

const surveyTimeout = 2 * time.Second

// survey is the answers to one round of asking.
type survey struct {
	views    map[string]view // of other nodes, by ID
	silent   []string        // the seeds that did not answer, with the cause where there is one to fix
	complete bool            // the answers named no node that was not asked
}

// survey asks all seeds and contacts at once. It stops early if one of them has a cluster.
func (f *Bootstrapper) survey(ctx context.Context) survey {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	asked := make(map[string]bool)
	for _, seed := range f.config.Seeds {
		asked[seed] = true
	}
	f.mu.Lock()
	for _, m := range f.contacts {
		asked[m.Address] = true
	}
	f.mu.Unlock()

	var (
		s        = survey{views: make(map[string]view), complete: true}
		wg       sync.WaitGroup
		answered = make(map[string]bool)  // by address; true if another node did
		refusals = make(map[string]error) // by address
	)
	ask := func(address, resolved string) {
		v, err := f.exchange(ctx, resolved, surveyTimeout)
		f.mu.Lock()
		defer f.mu.Unlock()
		if err != nil {
			if refused, ok := errors.AsType[*transport.RefusedError](err); ok {
				refusals[address] = refused
			} else if errors.Is(err, errClone) {
				refusals[address] = err
			}
			return
		}
		other := v.from.ID != f.config.Self.ID
		answered[address] = answered[address] || other
		if !other {
			return
		}
		s.views[v.from.ID] = v
		if !v.Formed() {
			f.learn(v.from)
			f.learn(v.Peers...)
		} else if f.adopt(v); f.state.Formed() {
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

	f.mu.Lock()
	defer f.mu.Unlock()
	f.seedless = true
	for _, seed := range f.config.Seeds {
		other, ok := answered[seed]
		f.seedless = f.seedless && ok && !other
		if !ok && refusals[seed] != nil {
			s.silent = append(s.silent, fmt.Sprintf("%s (%v)", seed, refusals[seed]))
		} else if !ok {
			s.silent = append(s.silent, seed)
		}
	}
	for _, m := range f.contacts {
		if _, ok := s.views[m.ID]; !ok && !asked[m.Address] {
			s.complete = false
		}
	}
	return s
}

// sorted returns the views in order of node ID.
func (s *survey) sorted() []view {
	return slices.SortedFunc(maps.Values(s.views), func(a, b view) int { return strings.Compare(a.from.ID, b.from.ID) })
}

// explain adds the silent seeds to a reason for waiting.
func (s *survey) explain(reason string) string {
	if len(s.silent) == 0 {
		return reason
	}
	return reason + "; cannot reach " + strings.Join(s.silent, ", ")
}
