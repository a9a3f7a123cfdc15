package meta

import (
	"cmp"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

// maxRevoked bounds one user's revoked tokens that have yet to expire.
// A further one also ends the user's tokens that expire no later than the oldest of them.
const maxRevoked = 1000

// Token identifies a login token of the HTTP API. Expires is in epoch seconds.
type Token struct {
	ID      uint64
	Expires int64
}

func compareTokens(a, b Token) int {
	return cmp.Or(cmp.Compare(a.Expires, b.Expires), cmp.Compare(a.ID, b.ID))
}

// Tokens says which of a user's login tokens are still good.
type Tokens struct {
	user string
	// Generation is the revision that last gave the user credentials, or zero if a command
	// of version 1 did. A token is good for one generation, even if the same credentials return.
	Generation uint64
	// All tokens that expire at or before floor are revoked, and so are the listed ones.
	floor   int64
	revoked []Token // in order of compareTokens
}

func (t Tokens) key() string { return t.user }

// TokensOf returns what is known of a user's tokens.
func (c *Catalog) TokensOf(user string) Tokens {
	t, _ := find(c.rules.tokens, user)
	t.user = user
	return t
}

// Revoked reports whether a RevokeToken has ended the token.
func (t Tokens) Revoked(token Token) bool {
	_, listed := slices.BinarySearchFunc(t.revoked, token, compareTokens)
	return listed || token.Expires <= t.floor
}

// RevokeToken ends a token before it expires. Now is in epoch seconds.
type RevokeToken struct {
	User  string
	Token Token
	Now   int64
}

func (c *RevokeToken) code(f *codec.Coder) { f.Fields(&c.User, c.Token.code, &c.Now) }

func (c RevokeToken) apply(s *State) error {
	t := s.catalog.TokensOf(c.User)
	if t.Revoked(c.Token) {
		return nil
	}
	t.revoked = slices.SortedFunc(slices.Values(slices.Concat(t.revoked, []Token{c.Token})), compareTokens)
	// The floor rises to cover each entry that is dropped, so a wrong clock cannot make a revoked token valid.
	for len(t.revoked) > maxRevoked || len(t.revoked) > 0 && t.revoked[0].Expires <= c.Now {
		t.floor, t.revoked = t.revoked[0].Expires, t.revoked[1:]
	}
	s.draftRules().putTokens(t, Always)
	return nil
}

// putTokens needs a draft of the rules. The list is bounded by the users, and guest.
func (u *rules) putTokens(t Tokens, mode Mode) {
	i, exists := search(u.tokens, t.user)
	if u.tokens = slices.Clone(u.tokens); exists {
		u.tokens = slices.Delete(u.tokens, i, i+1)
	}
	if mode != Remove {
		u.tokens = slices.Insert(u.tokens, i, t)
	}
}

func (t *Token) code(f *codec.Coder) { f.Fields(codec.Word(&t.ID), &t.Expires) }

func (u *rules) codeTokens(f *codec.Coder) {
	f.Fields(codec.List(&u.tokens, func(t *Tokens, f *codec.Coder) {
		f.Fields(&t.user, &t.Generation, &t.floor, codec.List(&t.revoked, (*Token).code))
		f.Check(slices.IsSortedFunc(t.revoked, compareTokens), "tokens out of order")
	}))
	f.Check(inOrder(u.tokens), "tokens out of order")
}
