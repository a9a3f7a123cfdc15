package auth

import (
	"context"
	"fmt"

	"github.com/quoratemq/quorate/partition/watch"
)

var errBusy = fmt.Errorf("%w: too many are waiting", ErrUnavailable)

// attempt is one login, as a Guard's tables know it.
type attempt struct {
	address token
	user    token // the name, from this address
	proof   token // the name with the password
	mistake token // both, from this address
}

func (g *Guard) attemptBy(peer Peer, name string) attempt {
	from := source(peer)
	return attempt{address: g.token(from), user: g.token(from, name)}
}

// judge accepts or refuses a login that needed no hash, and counts a failure.
func (g *Guard) judge(a attempt, right bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.byUser.spent(a.user) || g.addressSpent(a):
		return ErrThrottled
	case right:
		g.familiar.put(a.user, struct{}{})
		return nil
	}
	g.byUser.charge(a.user)
	g.byAddress.charge(a.address)
	return errWrong
}

// addressSpent needs the lock.
func (g *Guard) addressSpent(a attempt) bool {
	_, familiar := g.familiar[a.user]
	return !familiar && g.byAddress.spent(a.address)
}

// verify checks a password. It hashes it only if no other login has done so, or is doing so.
func (g *Guard) verify(ctx context.Context, a attempt, stored, password string) error {
	for {
		another, mine, err := g.consult(a)
		switch {
		case mine:
			return g.conclude(a, g.compare(ctx, a, stored, password))
		case another == nil:
			return err
		}
		if !watch.Wait(ctx, another) {
			return errBusy
		}
	}
}

// consult returns a remembered result, or a channel to wait on while another login hashes the
// same password. If there is neither, mine is true: the caller must hash it and call conclude.
func (g *Guard) consult(a attempt) (another <-chan struct{}, mine bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	// A client that repeats an old password learns nothing, so it must not lock out those that have the new one.
	if _, repeated := g.wrong[a.mistake]; repeated {
		if g.repeats.spent(a.mistake) {
			return nil, false, ErrThrottled
		}
		g.repeats.charge(a.mistake)
		return nil, false, errWrong
	}
	// The throttle comes before the cache, which would otherwise answer any number of guesses.
	if g.byUser.spent(a.user) || g.addressSpent(a) {
		return nil, false, ErrThrottled
	}
	if _, known := g.right[a.proof]; known {
		g.familiar.put(a.user, struct{}{})
		return nil, false, nil
	}
	if done := g.pending[a.proof]; done != nil {
		return done, false, nil
	}
	// The failure is counted in advance and refunded on success. Otherwise parallel guesses would all pass the throttle.
	g.byUser.charge(a.user)
	if len(g.pending) >= maxPending {
		return nil, false, errBusy
	}
	g.pending[a.proof] = make(chan struct{})
	return nil, true, nil
}

// compare hashes the password when its turn comes.
func (g *Guard) compare(ctx context.Context, a attempt, stored, password string) error {
	if err := g.awaitTurn(ctx); err != nil {
		return err
	}
	defer g.endTurn()
	g.mu.Lock()
	spent := g.addressSpent(a)
	g.mu.Unlock()
	if spent {
		return ErrThrottled
	}
	if g.hashOrDecoy(stored).matches(password) {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.byAddress.charge(a.address)
	g.repeats.charge(a.mistake)
	g.wrong.put(a.mistake, struct{}{})
	return errWrong
}

func (g *Guard) conclude(a attempt, verdict error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if verdict == nil {
		g.byUser.refund(a.user)
		g.right.put(a.proof, struct{}{})
		g.familiar.put(a.user, struct{}{})
	}
	close(g.pending[a.proof])
	delete(g.pending, a.proof)
	return verdict
}
