package auth

import "context"

// Matches reports whether a stored hash is that of a password, within the bound on
// hashing. It is for an admin's comparisons: unlike a login it is not throttled.
func (g *Guard) Matches(ctx context.Context, stored, password string) (bool, error) {
	if err := g.awaitTurn(ctx); err != nil {
		return false, err
	}
	defer g.endTurn()
	return g.hashOrDecoy(stored).matches(password), nil
}
