package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/session"
)

// authenticator finds out who makes a request, and serves logins and logouts.
type authenticator struct {
	*Cluster
	guard    *auth.Guard
	log      hclog.Logger
	started  time.Time
	tokenKey []byte
	// confirmed says that the catalog has been up to date at some time since the start.
	confirmed atomic.Bool
}

func (s *authenticator) endpoints() []Endpoint {
	return []Endpoint{
		implementWithin(limits{body: 8 << 10, time: usual.time}, api.Login, s.login),
		action(api.Logout, s.logout),
		Implement(api.WhoAmI, func(c *Call, _ api.Empty) (api.Caller, error) { return callerDocument(c.Caller), nil }),
	}
}

func callerDocument(id auth.Identity) api.Caller {
	return api.Caller{User: id.Name, Roles: append([]string{}, id.Roles...), Guest: id.Guest, Admin: id.Admin(), Monitor: id.Monitor()}
}

// admit finds out who calls, and fails unless they may use the route.
func (s *authenticator) admit(c *Call, spec api.Spec) (err error) {
	switch {
	case c.peer.CrossOrigin: // a browser may add its user's credentials to that page's request
		return refuse(http.StatusForbidden, "the API does not answer web pages of another origin")
	case spec.Access == api.Public:
		return nil
	case c.peer.Local && !s.Node.Catalog().Known() && (spec == api.GetStatus.Spec || spec == api.GetOverview.Spec):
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

func (s *authenticator) identify(c *Call) (auth.Identity, error) {
	header := c.request.Header.Get("Authorization")
	if header == "" {
		return s.guard.Guest(c.peer)
	}
	if token, ok := bearerToken(c.request); ok {
		return s.redeem(c, c.peer, token, time.Now())
	}
	user, password, ok := c.request.BasicAuth()
	if !ok {
		return auth.Identity{}, fmt.Errorf("%w: the Authorization header is neither Basic nor Bearer", auth.ErrBadLogin)
	}
	return s.checkPassword(c, user, password)
}

// checkPassword logs failed logins. The guard throttles those, so they cannot fill the log.
// An unknown name is not logged, since it may be a password in the wrong field.
func (s *authenticator) checkPassword(c *Call, user, password string) (auth.Identity, error) {
	ctx, cancel := context.WithTimeout(c, usual.time)
	defer cancel()
	id, err := s.guard.Login(ctx, c.peer, user, password)
	if catalog := s.Node.Catalog(); errors.Is(err, auth.ErrBadLogin) && len(catalog.Users()) > 0 {
		account, _ := catalog.User(user)
		s.log.Warn("login refused", "user", logText(account.Name), "remote", c.peer.Address.String())
	}
	return id, err
}

func (s *authenticator) login(c *Call, given api.Credentials) (_ api.Token, err error) {
	// Read first, so that a token for an old password is never signed with the new one.
	catalog := s.Node.Catalog()
	if c.Caller, err = s.checkPassword(c, given.User, given.Password); err != nil {
		return api.Token{}, err
	}
	expires := time.Now().Add(tokenLifetime).Truncate(time.Second).UTC()
	token := s.issue(catalog, claim{user: c.Caller.Name, Token: meta.Token{ID: uint64(session.NewConnectionID()), Expires: expires.Unix()}})
	return api.Token{Token: token, Expires: expires, Caller: callerDocument(c.Caller)}, nil
}

func (s *authenticator) logout(c *Call, _ api.Empty) error {
	token, ok := bearerToken(c.request)
	if !ok {
		return invalid(errors.New("only a token can be logged out, and the request has none"))
	}
	_, claim, err := parseToken(token)
	if err != nil {
		return err
	}
	return s.Editor.RevokeToken(c, meta.RevokeToken{User: claim.user, Token: claim.Token, Now: time.Now().Unix()})
}
