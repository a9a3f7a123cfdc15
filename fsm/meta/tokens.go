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

// Encode implements Command.
func (c RevokeToken) Encode() []byte {
	return codec.AppendInt(appendToken(codec.AppendString([]byte{commandVersion, kindRevokeToken}, c.User), c.Token), c.Now)
}

func (c RevokeToken) apply(s *State) error {
	t := s.catalog.TokensOf(c.User)
	if t.Revoked(c.Token) {
		return nil
	}
	t.revoked = slices.SortedFunc(slices.Values(slices.Concat(t.revoked, []Token{c.Token})), compareTokens)
	// The floor takes over from each entry that goes, so a wrong clock brings no token back.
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

func appendToken(dst []byte, t Token) []byte {
	return codec.AppendInt(codec.AppendWord(dst, t.ID), t.Expires)
}

func readToken(r *codec.Reader) Token { return Token{ID: r.Word(), Expires: r.Int()} }

func appendTokens(dst []byte, u *rules) []byte {
	if len(u.tokens) == 0 {
		return dst
	}
	return codec.AppendList(dst, u.tokens, func(dst []byte, t Tokens) []byte {
		dst = codec.AppendInt(codec.AppendUint(codec.AppendString(dst, t.user), t.Generation), t.floor)
		return codec.AppendList(dst, t.revoked, appendToken)
	})
}

func readTokens(r *codec.Reader, u *rules) {
	u.tokens = codec.ReadList(r, func(r *codec.Reader) Tokens {
		return Tokens{user: r.Text(), Generation: r.Uint(), floor: r.Int(), revoked: codec.ReadList(r, readToken)}
	})
	if !inOrder(u.tokens) || slices.ContainsFunc(u.tokens, func(t Tokens) bool { return !slices.IsSortedFunc(t.revoked, compareTokens) }) {
		r.Fail("tokens out of order")
	}
}
