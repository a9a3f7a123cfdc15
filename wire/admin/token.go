package admin

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/auth"
)

const tokenLifetime = 12 * time.Hour

var errBadToken = fmt.Errorf("%w: the token has ended or is not valid here; log in again", auth.ErrBadLogin)

// claim is the content of a token. A token is the signature, the time of expiry, the ID and the user's name, in Base64.
type claim struct {
	meta.Token
	user string
}

func (c claim) bytes() []byte {
	return append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(c.Expires)), c.ID), c.user...)
}

func bearerToken(request *http.Request) (string, bool) {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	return token, strings.EqualFold(scheme, "Bearer")
}

func (s *authenticator) issue(catalog *meta.Catalog, c claim) string {
	return base64.RawURLEncoding.EncodeToString(append(s.sign(catalog, c), c.bytes()...))
}

func parseToken(token string) (signature []byte, c claim, err error) {
	data, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(data) < sha256.Size+16 {
		return nil, c, errBadToken
	}
	signature, data = data[:sha256.Size], data[sha256.Size:]
	c.Expires, c.ID, c.user = int64(binary.BigEndian.Uint64(data)), binary.BigEndian.Uint64(data[8:]), string(data[16:])
	return signature, c, nil
}

// redeem returns the user of a token, if the token is still valid.
func (s *authenticator) redeem(ctx context.Context, peer auth.Peer, token string, now time.Time) (auth.Identity, error) {
	signature, c, err := parseToken(token)
	if err != nil {
		return auth.Identity{}, err
	}
	// A token from before the node started may have been revoked while the node was down.
	if c.Expires <= s.started.Add(tokenLifetime).Unix() && !s.confirmCatalog(ctx) {
		return auth.Identity{}, errBadToken
	}
	catalog := s.Node.Catalog()
	account, exists := catalog.User(c.user)
	switch {
	case !hmac.Equal(signature, s.sign(catalog, c)) || now.Unix() >= c.Expires || catalog.TokensOf(c.user).Revoked(c.Token):
		return auth.Identity{}, errBadToken
	case !exists: // only guest gets a token without having an account
		return s.guard.Guest(peer)
	}
	return auth.Identity{Name: account.Name, Roles: account.Roles}, nil
}

// confirmCatalog reports whether the node has had the latest catalog since it started, and asks for it if not.
func (s *authenticator) confirmCatalog(ctx context.Context) bool {
	if !s.confirmed.Load() {
		ctx, cancel := context.WithTimeout(ctx, usual.time)
		defer cancel()
		if _, err := s.Node.Refresh(ctx); err == nil {
			s.confirmed.Store(true)
		}
	}
	return s.confirmed.Load()
}

// sign covers the user's credentials and when it got them, so that a new password, or
// the user's removal, ends its tokens on every node, even if the old password returns.
func (s *authenticator) sign(catalog *meta.Catalog, c claim) []byte {
	account, _ := catalog.User(c.user)
	digest := sha256.Sum256(account.Credentials)
	mac := hmac.New(sha256.New, s.tokenKey)
	mac.Write(binary.BigEndian.AppendUint64(digest[:], catalog.TokensOf(c.user).Generation))
	mac.Write([]byte(s.Node.ClusterID())) // a cluster that is restored from a backup lacks the later logouts
	mac.Write(c.bytes())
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
