package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// MaxExcluded is how many ready messages one consumer may have settled as NotHere. Further ones are dead letters.
const MaxExcluded = 1024

// exclude settles deliveries as NotHere. Each fails, and is not given to c again.
func (cs *Consumers) exclude(c *consumer, deliveries []Range) {
	q, pruned := c.queue, false
	for _, g := range deliveries {
		for {
			u, ok := c.unacked.Ceiling(ordered.Key{Minor: g.First})
			if !ok || u.Number > g.Last {
				break
			}
			if len(c.excluded) >= MaxExcluded && !pruned {
				pruned = true
				maps.DeleteFunc(c.excluded, func(key SortKey, _ bool) bool {
					_, ready := q.ready.Get(key.OrderKey())
					return !ready
				})
			}
			how := Failed
			switch r := u.Record; {
			case r.Expires > 0 && r.Expires <= cs.env.now && q.target(Expired) != q.address().Destination:
				how = Expired
			case len(c.excluded) >= MaxExcluded:
				how = Undeliverable
			case c.excluded == nil:
				c.excluded = map[SortKey]bool{r.SortKey: true}
			default:
				c.excluded[r.SortKey] = true
			}
			c.removeUnacked(u)
			cs.store.settle(q, u.Record, how)
		}
	}
}

func excludingConsumers(s *State) (keys []ConsumerKey) {
	for key, c := range s.Consumers.byKey {
		if len(c.excluded) > 0 {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b ConsumerKey) int { return cmp.Or(cmp.Compare(a.Session, b.Session), cmp.Compare(a.ID, b.ID)) })
	return keys
}

func codeExclusions(s *State, f *codec.Coder) {
	each(f, excludingConsumers(s), func(key ConsumerKey) {
		f.Fields(codec.Value(&key, ConsumerKey.append, readConsumerKey))
		c := s.Consumers.byKey[key]
		if !f.Check(c != nil, "excluded messages have no consumer") {
			return
		}
		keys := slices.Sorted(maps.Keys(c.excluded))
		if f.Fields(codec.List(&keys, func(key *SortKey, f *codec.Coder) { f.Fields(codec.Uint(key)) })); f.Reading() {
			c.excluded = map[SortKey]bool{}
			for _, key := range keys {
				c.excluded[key] = true
			}
		}
	})
}
