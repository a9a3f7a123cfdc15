package meta

import (
	"fmt"
	"testing"

	"github.com/quoratemq/quorate/fsm/format"
)

// applyAs applies a command as it would come from a log of some version.
func applyAs(t *testing.T, s *State, version format.Version, c Command) {
	t.Helper()
	decoded, err := Decode(append([]byte{byte(version)}, Encode(c)[1:]...))
	if err != nil {
		t.Fatal(err)
	}
	s.Apply(decoded)
}

func TestRemovalsAreRememberedWithinABound(t *testing.T) {
	s := stateOf(sample())
	applyAs(t, s, format.V1, PutUser{User: User{Name: "u"}, Mode: Remove})
	applyAs(t, s, format.V2, PutProvider{Provider{Name: "p"}, Remove})
	applyAs(t, s, format.V2, Configure{Destination: queue("b.>"), Mode: Remove})
	applyAs(t, s, format.V2, Declare{[]string{"user:z", "queue:a"}})
	checkRestores(t, s)
	had := func() string {
		return fmt.Sprint(s.Catalog().Had("user:u"), s.Catalog().Had("provider:p"), s.Catalog().Had("queue:b.>"), s.Catalog().Had("user:z"))
	}
	if got := had(); got != "false true true true" {
		t.Errorf("got %s", got)
	}
	for i := range MaxRules - 1 {
		s.Apply(PutVariable{Variable{Name: fmt.Sprint(i)}, Always})
		s.Apply(PutVariable{Variable{Name: fmt.Sprint(i)}, Remove})
	}
	if got := had(); got != "false false true true" {
		t.Errorf("after many more removals: %s", got)
	}
}

func TestARevokedTokenNeverReturns(t *testing.T) {
	s := stateOf(sample())
	token := func(i int) Token { return Token{ID: uint64(i), Expires: int64(100 + i)} }
	for i := range maxRevoked + 10 {
		applyAs(t, s, format.V2, RevokeToken{User: "u", Token: token(i)})
	}
	if kept := len(s.Catalog().TokensOf("u").revoked); kept != maxRevoked {
		t.Errorf("%d are listed", kept)
	}
	checkRestores(t, s)
	s.Apply(RevokeToken{User: "u", Token: token(maxRevoked + 10), Now: 1 << 40}) // a clock that is far ahead
	s.Apply(PutUser{User: User{"u", []string{"other"}, []byte("h")}})
	tokens := s.Catalog().TokensOf("u")
	for i := range maxRevoked + 12 {
		if got := tokens.Revoked(token(i)); got != (i <= maxRevoked+10) || s.Catalog().TokensOf("other").Revoked(token(i)) {
			t.Fatalf("token %d: revoked is %t", i, got)
		}
	}
	s.Apply(PutUser{User: User{"u", nil, []byte("new")}})
	if s.Catalog().TokensOf("u").Generation <= tokens.Generation {
		t.Error("new credentials keep the generation")
	}
}
