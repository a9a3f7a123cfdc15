package auth

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/wire/openmq/packet"

	"github.com/quoratemq/quorate/fsm/meta"
)

type directory map[string]meta.User

func (d directory) Users() []meta.User { return slices.Collect(maps.Values(d)) }

func (d directory) User(name string) (meta.User, bool) {
	user, ok := d[name]
	return user, ok
}

// cheapHash has the least cost that the format allows.
func cheapHash(password string) hash {
	h := hash{memory: 8, passes: 1, lanes: 1, salt: random(saltSize), key: make([]byte, keySize)}
	h.key = h.derive(password)
	return h
}

// rig is a Guard with its users. Tests of the throttle run in synctest, where time passes only when they sleep.
type rig struct {
	*Guard
	t     *testing.T
	users directory
}

// newRig gives each user the password "right".
func newRig(t *testing.T, names ...string) *rig {
	r := &rig{t: t, users: directory{}}
	for _, name := range names {
		r.users[name] = meta.User{Name: name, Credentials: []byte(cheapHash("right").text()), Roles: []string{"role of " + name}}
	}
	r.Guard = NewGuard(Config{Users: func() Users { return r.users }})
	r.decoy = cheapHash("")
	r.decoy.key = random(keySize)
	return r
}

// from describes a peer. Nothing is ever sent to it.
func from(ip string) Peer { return peerAt(netip.AddrPortFrom(netip.MustParseAddr(ip), 1)) }

var here, there = from("127.0.0.1"), from("192.0.2.1")

func (r *rig) expect(peer Peer, name, password string, want error) {
	r.t.Helper()
	id, err := r.Login(r.t.Context(), peer, name, password)
	if !errors.Is(err, want) || (id.Name == name) != (want == nil) {
		r.t.Fatalf("%s with %q: got %+v, %v; want %v", name, password, id, err, want)
	}
}

// occupy takes every turn to hash, until the function that it returns is called.
func (r *rig) occupy() (release func()) {
	for range cap(r.hashing) {
		r.hashing <- struct{}{}
	}
	return func() {
		for range cap(r.hashing) {
			r.endTurn()
		}
	}
}

func TestGuestIsAdminFromThisMachineUntilThereAreUsers(t *testing.T) {
	r := newRig(t)
	for _, ip := range []string{"127.0.0.1", "::1", "::ffff:127.0.0.1"} {
		r.expect(from(ip), "guest", "guest", nil)
	}
	for _, peer := range []Peer{there, from("2001:db8::1"), from("0.0.0.0"), {}} {
		r.expect(peer, "guest", "guest", ErrBadLogin)
	}
	r.expect(here, "guest", "other", ErrBadLogin)
	r.expect(here, "admin", "guest", ErrBadLogin)
	id, err := r.Guest(here)
	if err != nil || !id.Admin() || !id.Monitor() || !r.AsksDigest() {
		t.Fatalf("guest is %+v, %v", id, err)
	}

	r.users["ann"] = meta.User{Name: "ann"}
	r.expect(here, "guest", "guest", ErrBadLogin)
	_, valid := id.Refresh(r.users)
	if _, err := r.Guest(here); !errors.Is(err, ErrBadLogin) || valid || r.AsksDigest() {
		t.Fatalf("with a user, guest gets %v and stays valid: %v", err, valid)
	}
}

func TestNodeThatDoesNotKnowTheUsersAdmitsNobody(t *testing.T) {
	g := NewGuard(Config{Users: func() Users { return nil }})
	_, guestErr := g.Guest(here)
	_, basicErr := g.Login(t.Context(), here, "guest", "guest")
	_, digestErr := g.LoginDigest(here, "guest", nil, []byte(packet.Digest("guest", "guest", nil)))
	for _, err := range []error{guestErr, basicErr, digestErr} {
		if !errors.Is(err, ErrUnavailable) {
			t.Errorf("got %v", err)
		}
	}
}

func TestUnknownUserLooksLikeAWrongPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "ann")
		for i := range userBurst + 1 {
			_, known := r.Login(t.Context(), here, "ann", fmt.Sprint(i))
			_, unknown := r.Login(t.Context(), here, "bob", fmt.Sprint(i))
			if known == nil || known.Error() != unknown.Error() {
				t.Fatalf("attempt %d: %v, but %v", i, known, unknown)
			}
		}
		// It must also cost a hash, and one as slow as a real user's.
		defer r.occupy()()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := r.Login(ctx, there, "bob", "x"); !errors.Is(err, ErrUnavailable) {
			t.Fatalf("an unknown user was judged without a hash: %v", err)
		}
		text, _ := HashPassword("ann", "x", false)
		usual, _ := parseHash(text)
		if d := NewGuard(Config{}).hashOrDecoy(""); d.memory != usual.memory || d.passes != usual.passes || !usual.matches("x") {
			t.Fatalf("the decoy is %+v, and a real hash %+v", d, usual)
		}
	})
}

func TestPasswordIsHashedOnceUntilItChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "ann")
		release := r.occupy()
		var storm sync.WaitGroup
		for range 200 {
			storm.Go(func() {
				if _, err := r.Login(t.Context(), here, "ann", "right"); err != nil {
					t.Error(err)
				}
			})
		}
		release()
		storm.Wait()

		release = r.occupy()
		r.expect(there, "ann", "right", nil)
		release()
		r.users["ann"] = meta.User{Name: "ann", Credentials: []byte(cheapHash("new").text())}
		r.expect(here, "ann", "right", ErrBadLogin)
		r.expect(here, "ann", "new", nil)
		delete(r.users, "ann")
		r.expect(here, "ann", "new", ErrBadLogin)
	})
}

func TestGuessesAreThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "ann", "bob")
		r.expect(there, "ann", "right", nil)
		for i := range userBurst {
			r.expect(there, "ann", fmt.Sprint(i), ErrBadLogin)
		}
		r.expect(there, "ann", "right", ErrThrottled)
		r.expect(there, "bob", "right", nil)
		r.expect(here, "ann", "right", nil)
		time.Sleep(userInterval)
		r.expect(there, "ann", "right", nil)
		r.expect(there, "ann", "another", ErrBadLogin)
		r.expect(there, "ann", "and another", ErrThrottled)
	})
}

func TestGuessesMadeTogetherAreThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "ann")
		release, verdicts := r.occupy(), make(chan error)
		const guesses = 4 * userBurst
		for i := range guesses {
			go func() {
				_, err := r.Login(t.Context(), there, "ann", fmt.Sprint(i))
				verdicts <- err
			}()
		}
		for i := range guesses {
			want := ErrThrottled
			if i >= guesses-userBurst {
				want = ErrBadLogin
			}
			if i == guesses-userBurst {
				release()
			}
			if err := <-verdicts; !errors.Is(err, want) {
				t.Errorf("verdict %d is %v, want %v", i, err, want)
			}
		}
	})
}

func TestGuessingManyNamesThrottlesTheAddressButNotItsKnownUsers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "ann", "bob")
		r.expect(from("2001:db8::1"), "ann", "right", nil)
		for i := range addressBurst {
			r.expect(from(fmt.Sprintf("2001:db8::%x", i)), fmt.Sprint("user", i), "right", ErrBadLogin)
		}
		r.expect(from("2001:db8::1"), "bob", "right", ErrThrottled)
		r.expect(from("2001:db8::1"), "ann", "right", nil)
		r.expect(from("2001:db8:1::1"), "bob", "right", nil)
	})
}

func TestClientWithAnOldPasswordLocksNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "ann")
		for range userBurst {
			r.expect(there, "ann", "old", ErrBadLogin)
		}
		r.expect(there, "ann", "old", ErrThrottled)
		r.expect(there, "ann", "right", nil)
	})
}

func TestDigestNeedsItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "ann", "bob")
		h := cheapHash("right")
		h.digestKey = packet.DigestKey("ann", "right")
		r.users["ann"] = meta.User{Name: "ann", Credentials: []byte(h.text())}
		nonce := []byte("nonce")
		try := func(name, answer string, want error) {
			t.Helper()
			if _, err := r.LoginDigest(there, name, nonce, []byte(answer)); !errors.Is(err, want) {
				t.Fatalf("%s: got %v, want %v", name, err, want)
			}
		}
		try("ann", packet.Digest("ann", "right", nonce), nil)
		for _, name := range []string{"bob", "nobody"} {
			try(name, packet.Digest(name, "right", nonce), ErrBadLogin)
			try(name, packet.DigestOfKey("", nonce), ErrBadLogin)
		}
		for range userBurst {
			try("ann", packet.Digest("ann", "right", []byte("an earlier nonce")), ErrBadLogin)
		}
		try("ann", packet.Digest("ann", "right", nonce), ErrThrottled)
		if !ServesDigest(string(r.users["ann"].Credentials)) || ServesDigest(string(r.users["bob"].Credentials)) {
			t.Fatal("ServesDigest is wrong")
		}
	})
}

func TestTablesAreBounded(t *testing.T) {
	seen := table[int]{}
	for i := range maxRemembered + 100 {
		seen.put(token{byte(i), byte(i >> 8)}, i)
	}
	if len(seen) != maxRemembered {
		t.Fatalf("it holds %d", len(seen))
	}
}

func TestHashesFromFilesAreChecked(t *testing.T) {
	good := cheapHash("x").text()
	for _, bad := range []string{
		"", "secret", good + "\n", good + "$md5=", strings.Replace(good, "argon2id", "argon2i", 1),
		strings.Replace(good, "m=8", "m=999999999", 1), strings.Replace(good, "t=1", "t=0", 1), strings.Replace(good, "p=1", "p=256", 1),
	} {
		if err := CheckHash(bad); err == nil || bad != "" && strings.Contains(err.Error(), bad) {
			t.Errorf("%q: %v", bad, err)
		}
	}
	for _, password := range []string{"", strings.Repeat("x", MaxPasswordSize+1)} {
		if _, err := HashPassword("ann", password, false); err == nil {
			t.Errorf("a password of %d bytes was taken", len(password))
		}
	}
}

func FuzzParseHash(f *testing.F) {
	f.Add(cheapHash("x").text())
	f.Add(cheapHash("x").text() + "$md5=-2c3c")
	f.Fuzz(func(t *testing.T, text string) {
		allocation.Bound(t, allocation.Usual)
		h, err := parseHash(text)
		if err != nil {
			return
		}
		if again, err := parseHash(h.text()); err != nil || again.text() != h.text() || h.memory > maxMemoryKiB {
			t.Fatalf("%q reads as %+v and then %+v, %v", text, h, again, err)
		}
	})
}
