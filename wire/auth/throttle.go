package auth

import (
	"time"

	"github.com/quoratemq/quorate/cluster/admission"
)

// maxRemembered bounds each of a Guard's tables.
const maxRemembered = 1 << 14

// token is a keyed hash, so that tables hold no secret and nothing of a client's choosing.
type token [32]byte

// table is a bounded map. When it is full, an entry chosen at random is evicted.
type table[V any] map[token]V

func (t table[V]) put(key token, value V) {
	if _, present := t[key]; !present && len(t) >= maxRemembered {
		for victim := range t {
			delete(t, victim)
			break
		}
	}
	t[key] = value
}

// allowance is a rate limit on failures: each key may fail burst times at once, and then once per interval.
type allowance struct {
	burst    int
	interval time.Duration
	// forgiven is when all of a key's failures will have been forgotten.
	forgiven table[time.Time]
}

func newAllowance(burst int, interval time.Duration) allowance {
	return allowance{burst: burst, interval: interval, forgiven: table[time.Time]{}}
}

func (a allowance) spent(key token) bool {
	return a.forgiven[key].After(time.Now().Add(time.Duration(a.burst-1) * a.interval))
}

func (a allowance) charge(key token) {
	from := a.forgiven[key]
	if now := time.Now(); from.Before(now) {
		from = now
	}
	a.forgiven.put(key, from.Add(a.interval))
}

func (a allowance) refund(key token) {
	if until := a.forgiven[key].Add(-a.interval); until.After(time.Now()) {
		a.forgiven.put(key, until)
	} else {
		delete(a.forgiven, key)
	}
}

// source names where a client is.
func source(p Peer) string { return admission.SourceOf(p.Address.Addr()).String() }
