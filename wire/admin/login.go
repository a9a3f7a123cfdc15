package admin

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/auth"
)

const tokenLifetime = 12 * time.Hour

var errBadToken = fmt.Errorf("%w: the token has expired or is not valid here; log in again", auth.ErrBadLogin)

func (s *service) loginEndpoints() []Endpoint {
	return []Endpoint{
		implementWithin(limits{body: 8 << 10, time: usual.time}, api.Login, s.login),
		Implement(api.WhoAmI, func(c *Call, _ api.Empty) (api.Caller, error) { return callerDocument(c.Caller), nil }),
	}
}

func callerDocument(id auth.Identity) api.Caller {
	return api.Caller{User: id.Name, Roles: append([]string{}, id.Roles...), Guest: id.Guest, Admin: id.Admin(), Monitor: id.Monitor()}
}

// admit finds out who calls, and fails unless they may use the route.
func (s *service) admit(c *Call, spec api.Spec) (err error) {
	switch {
	case c.peer.CrossOrigin: // a browser would lend that page its user's credentials
		return refuse(http.StatusForbidden, "the API does not answer web pages of another origin")
	case spec.Access == api.Public:
		return nil
	case c.peer.Local && !s.node.Catalog().Known() && (spec == api.GetStatus.Spec || spec == api.GetOverview.Spec):
		return nil // its operator must be able to see why a new node has not joined
	}
	if c.Caller, err = s.identify(c); err != nil {
		return err
	}
	if spec.Access == api.Admin && !c.Caller.Admin() || spec.Access == api.Monitor && !c.Caller.Monitor() {
		return refuse(http.StatusForbidden, "%s lacks the role %s", c.Caller.Name, spec.Access)
	}
	return nil
}

func (s *service) identify(c *Call) (auth.Identity, error) {
	header := c.request.Header.Get("Authorization")
	if header == "" {
		return s.Broker.Guard().Guest(c.peer)
	}
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return s.redeem(c.peer, token, time.Now())
	}
	user, password, ok := c.request.BasicAuth()
	if !ok {
		return auth.Identity{}, fmt.Errorf("%w: the Authorization header is neither Basic nor Bearer", auth.ErrBadLogin)
	}
	return s.checkPassword(c, user, password)
}

// checkPassword logs the failures that are throttled, and so cannot fill the log. A name that is no user's may be a password.
func (s *service) checkPassword(c *Call, user, password string) (auth.Identity, error) {
	ctx, cancel := context.WithTimeout(c, usual.time)
	defer cancel()
	id, err := s.Broker.Guard().Login(ctx, c.peer, user, password)
	if catalog := s.node.Catalog(); errors.Is(err, auth.ErrBadLogin) && len(catalog.Users()) > 0 {
		account, _ := catalog.User(user)
		s.Logger.Warn("login refused", "user", logText(account.Name), "remote", c.peer.Address.String())
	}
	return id, err
}

func (s *service) login(c *Call, given api.Credentials) (_ api.Token, err error) {
	// Read first, so that a token for an old password is never signed with the new one.
	account, _ := s.node.Catalog().User(given.User)
	if c.Caller, err = s.checkPassword(c, given.User, given.Password); err != nil {
		return api.Token{}, err
	}
	expires := time.Now().Add(tokenLifetime).Truncate(time.Second).UTC()
	claim := append(binary.BigEndian.AppendUint64(nil, uint64(expires.Unix())), c.Caller.Name...)
	token := base64.RawURLEncoding.EncodeToString(append(s.sign(claim, account.Credentials), claim...))
	return api.Token{Token: token, Expires: expires, Caller: callerDocument(c.Caller)}, nil
}

// redeem reads a token: a signature, the time of expiry and the user's name.
func (s *service) redeem(peer auth.Peer, token string, now time.Time) (auth.Identity, error) {
	data, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(data) < sha256.Size+8 {
		return auth.Identity{}, errBadToken
	}
	signature, claim := data[:sha256.Size], data[sha256.Size:]
	account, exists := s.node.Catalog().User(string(claim[8:]))
	switch {
	case !hmac.Equal(signature, s.sign(claim, account.Credentials)) || now.Unix() >= int64(binary.BigEndian.Uint64(claim)):
		return auth.Identity{}, errBadToken
	case !exists: // only guest's is signed without a hash
		return s.Broker.Guard().Guest(peer)
	}
	return auth.Identity{Name: account.Name, Roles: account.Roles}, nil
}

// sign covers the password's hash, so that a new password ends the user's tokens on every node.
func (s *service) sign(claim, hash []byte) []byte {
	mac := hmac.New(sha256.New, s.tokenKey)
	digest := sha256.Sum256(hash)
	mac.Write(digest[:])
	mac.Write(claim)
	return mac.Sum(nil)
}

func newTokenKey(secret string) []byte {
	if secret == "" {
		secret = rand.Text()
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("quorate login token"))
	return mac.Sum(nil)
}
