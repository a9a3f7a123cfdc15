package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// The ways in which a login fails. The errors that wrap them are worded for the client.
var (
	ErrBadLogin = errors.New("login refused")
	// ErrThrottled means that the password was not looked at.
	ErrThrottled = errors.New("too many failed logins; try again in a few seconds")
	// ErrUnavailable means that the node cannot tell just now.
	ErrUnavailable = errors.New("logins cannot be checked just now")

	errWrong = fmt.Errorf("%w: wrong user name or password", ErrBadLogin)
)

const (
	// Failures of one user name from one address, and of all from one address.
	userBurst, userInterval       = 5, 2 * time.Second
	addressBurst, addressInterval = 50, 200 * time.Millisecond

	// maxHashing and maxPending bound the passwords being hashed, and those with the ones that wait.
	maxHashing = 4
	maxPending = 1024
)

// Config describes a Guard.
type Config struct {
	// Users returns the present accounts, or nil while the node does not know them.
	Users func() Users
	// Digest makes every new hash serve OpenMQ's digest login, and that the one to ask for.
	Digest bool
}

// Guard checks logins. It hashes a password once, however many clients present
// it and however often. Its methods are safe for concurrent use.
type Guard struct {
	config  Config
	secret  []byte
	decoy   hash
	hashing chan struct{} // holds a token for each hash under way

	mu sync.Mutex
	// right holds the proofs that were accepted, and wrong the refused ones by address.
	right, wrong table[struct{}]
	// familiar holds the user names that have logged in, by address. Others'
	// failures from the same address do not lock them out.
	familiar                   table[struct{}]
	byUser, byAddress, repeats allowance
	pending                    map[token]chan struct{} // by proof; closed when its hash is done
}

// NewGuard returns a Guard, which has nothing to close.
func NewGuard(config Config) *Guard {
	return &Guard{
		config: config, secret: random(keySize), decoy: decoy(),
		// Half the processors stay free for messages.
		hashing: make(chan struct{}, min(max(runtime.GOMAXPROCS(0)/2, 1), maxHashing)),
		right:   table[struct{}]{}, wrong: table[struct{}]{}, familiar: table[struct{}]{},
		byUser: newAllowance(userBurst, userInterval), repeats: newAllowance(userBurst, userInterval),
		byAddress: newAllowance(addressBurst, addressInterval),
		pending:   map[token]chan struct{}{},
	}
}

// Guest admits a client that has given no name, as the built-in guest.
func (g *Guard) Guest(peer Peer) (Identity, error) {
	users, err := g.users()
	switch {
	case err != nil:
		return Identity{}, err
	case len(users.Users()) > 0:
		return Identity{}, fmt.Errorf("%w: a user name and password are needed", ErrBadLogin)
	case !peer.Local:
		return Identity{}, fmt.Errorf("%w: guest may log in only from the broker's own machine, "+
			"and not through a proxy or another site's page; add a user", ErrBadLogin)
	}
	return guest(), nil
}

// Login checks a password. It may wait for its turn to hash, until ctx ends.
func (g *Guard) Login(ctx context.Context, peer Peer, name, password string) (Identity, error) {
	users, err := g.users()
	if err != nil {
		return Identity{}, err
	}
	a := g.attemptBy(peer, name)
	if len(users.Users()) == 0 {
		return g.loginAsGuest(peer, a, name == guestName && password == guestName)
	}
	user, _ := users.User(name)
	stored := string(user.Credentials)
	// The stored hash is part of the proof, so a new password ends all that was remembered.
	a.proof = g.token(name, stored, password)
	a.mistake = g.token(source(peer), name, stored, password)
	if err := g.verify(ctx, a, stored, password); err != nil {
		return Identity{}, err
	}
	return Identity{Name: name, Roles: user.Roles}, nil
}

// LoginCertificate admits a client as the user whose name is the common name of its verified certificate.
// The caller must know that the operator trusts the certificate's authority to name users.
func (g *Guard) LoginCertificate(peer Peer) (Identity, error) {
	if peer.Certificate() == "" || peer.CrossOrigin { // a browser presents its certificate for any page
		return Identity{}, fmt.Errorf("%w: the client has no certificate of its own", ErrBadLogin)
	}
	users, err := g.users()
	if err != nil {
		return Identity{}, err
	}
	user, known := users.User(peer.TLS.VerifiedChains[0][0].Subject.CommonName)
	if !known {
		return Identity{}, fmt.Errorf("%w: the certificate's common name is not a user's", ErrBadLogin)
	}
	return Identity{Name: user.Name, Roles: user.Roles}, nil
}

// AsksDigest reports whether OpenMQ clients should be asked for a digest rather
// than a password. Guest always is, since every release of the Java client can give one.
func (g *Guard) AsksDigest() bool {
	users := g.config.Users()
	return g.config.Digest || users != nil && len(users.Users()) == 0
}

// LoginDigest checks the answer to OpenMQ's digest challenge.
func (g *Guard) LoginDigest(peer Peer, name string, nonce, answer []byte) (Identity, error) {
	users, err := g.users()
	if err != nil {
		return Identity{}, err
	}
	answers := func(key string) bool {
		return subtle.ConstantTimeCompare(answer, []byte(packet.DigestOfKey(key, nonce))) == 1 && key != ""
	}
	a := g.attemptBy(peer, name)
	if len(users.Users()) == 0 {
		return g.loginAsGuest(peer, a, name == guestName && answers(packet.DigestKey(guestName, guestName)))
	}
	user, _ := users.User(name)
	if err := g.judge(a, answers(g.hashOrDecoy(string(user.Credentials)).digestKey)); err != nil {
		return Identity{}, err
	}
	return Identity{Name: name, Roles: user.Roles}, nil
}

// NameForLog returns a name that was given in a login if it is a user's. Any other may be a mistyped password.
func (g *Guard) NameForLog(name string) string {
	if users := g.config.Users(); users != nil {
		if _, known := users.User(name); known {
			return name
		}
	}
	return "(unknown)"
}

// HashPassword is the function of that name, within the bound on hashing.
func (g *Guard) HashPassword(ctx context.Context, user, password string, digest bool) (string, error) {
	if err := g.awaitTurn(ctx); err != nil {
		return "", err
	}
	defer g.endTurn()
	return HashPassword(user, password, digest || g.config.Digest)
}

// loginAsGuest never throttles the right password, which is no secret.
func (g *Guard) loginAsGuest(peer Peer, a attempt, right bool) (Identity, error) {
	if !right {
		return Identity{}, g.judge(a, false)
	}
	return g.Guest(peer)
}

func (g *Guard) users() (Users, error) {
	if users := g.config.Users(); users != nil {
		return users, nil
	}
	return nil, fmt.Errorf("%w: this node has yet to learn the cluster's users", ErrUnavailable)
}

func (g *Guard) hashOrDecoy(text string) hash {
	if text == "" {
		text = g.decoy.text()
	}
	if h, err := parseHash(text); err == nil {
		return h
	}
	return g.decoy
}

func (g *Guard) token(parts ...string) (t token) {
	mac := hmac.New(sha256.New, g.secret)
	for _, part := range parts {
		mac.Write(append(binary.AppendUvarint(nil, uint64(len(part))), part...))
	}
	mac.Sum(t[:0])
	return t
}

func (g *Guard) awaitTurn(ctx context.Context) error {
	select {
	case g.hashing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return errBusy
	}
}

func (g *Guard) endTurn() { <-g.hashing }

// Matches reports whether a stored hash is that of a password, within the bound on
// hashing. It is for an admin's comparisons: unlike a login it is not throttled.
func (g *Guard) Matches(ctx context.Context, stored, password string) (bool, error) {
	if err := g.awaitTurn(ctx); err != nil {
		return false, err
	}
	defer g.endTurn()
	return g.hashOrDecoy(stored).matches(password), nil
}
