package admin

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/auth"
)

func newUser(name string, roles ...string) api.NewUser {
	return api.NewUser{Name: name, Roles: roles, Secret: api.Secret{Password: name + "-secret"}}
}

func (r rig) withToken(token string) int {
	return r.raw(http.MethodGet, api.GetOverview.Path, "", func(request *http.Request) {
		request.Header.Set("Authorization", "Bearer "+token)
		request.RemoteAddr, request.Host = "192.0.2.1:1", "broker.example"
	}).Code
}

func TestUsersAndTokens(t *testing.T) {
	t.Parallel()
	guest := start(t, Config{})
	guestToken := do(guest, api.Login, api.Credentials{User: "guest", Password: "guest"}).Token
	refused(guest, api.CreateUser, newUser("mo", auth.MonitorRole), http.StatusConflict, "first user")
	refused(guest, api.CreateUser, newUser("a:b", auth.AdminRole), http.StatusBadRequest, "colon")
	refused(guest, api.CreateUser, api.NewUser{Name: "ana", Roles: []string{auth.AdminRole}}, http.StatusBadRequest, "password")
	do(guest, api.CreateUser, newUser("ana", auth.AdminRole))
	refused(guest, api.WhoAmI, api.Empty{}, http.StatusUnauthorized, "needed")
	guest.want("guest's token", guest.withToken(guestToken), http.StatusUnauthorized)

	r := guest.as("ana", "ana-secret")
	do(r, api.CreateUser, newUser("mo", auth.MonitorRole))
	refused(r, api.CreateUser, newUser("mo"), http.StatusConflict, "exists")
	refused(r, api.DeleteUser, api.NameRef{Name: "ana"}, http.StatusConflict, "nobody")
	refused(r, api.ChangeUser, api.UserChange{NameRef: api.NameRef{Name: "ana"}, Roles: []string{}}, http.StatusConflict, "nobody")
	r.want("users", do(r, api.ListUsers, api.Search{}).Items, "[{Name:ana Roles:[admin] Digest:false} {Name:mo Roles:[monitor] Digest:false}]")

	mo := api.NameRef{Name: "mo"}
	login := do(guest, api.Login, api.Credentials{User: "mo", Password: "mo-secret"})
	r.want("the caller", login.Caller, api.Caller{User: "mo", Roles: []string{auth.MonitorRole}, Monitor: true})
	r.want("a token from afar", r.withToken(login.Token), http.StatusOK)
	data, err := base64.RawURLEncoding.DecodeString(login.Token)
	r.check(err)
	renamed := base64.RawURLEncoding.EncodeToString(append(data[:len(data)-len("mo")], "ana"...))
	r.want("a token with another name", r.withToken(renamed), http.StatusUnauthorized)
	do(r, api.ChangeUser, api.UserChange{NameRef: mo, Roles: []string{}})
	r.want("a token whose role has gone", r.withToken(login.Token), http.StatusForbidden)
	do(r, api.ChangeUser, api.UserChange{NameRef: mo, Password: "new-secret"})
	r.want("a token whose password has gone", r.withToken(login.Token), http.StatusUnauthorized)
	refused(guest, api.Login, api.Credentials{User: "mo", Password: "mo-secret"}, http.StatusUnauthorized, "wrong")
	wait.For(r, "guesses to be throttled", func() bool {
		code := r.raw(http.MethodGet, api.WhoAmI.Path, "", func(request *http.Request) { request.SetBasicAuth("typed-secret", "x") }).Code
		return code == http.StatusTooManyRequests
	})
	do(r, api.DeleteUser, mo)
	refused(r, api.DeleteUser, api.NameRef{Name: "ana"}, http.StatusConflict, "nobody")
	refused(r, api.ApplyConfig, api.Application{Config: api.Config{AutoCreate: new(true)}, Prune: true}, http.StatusConflict, "nobody")
	refused(guest, api.WhoAmI, api.Empty{}, http.StatusUnauthorized, "needed")

	log := r.log.String()
	if strings.Contains(log, "secret") || strings.Contains(log, "argon2") || !strings.Contains(log, `act="delete-user" user="ana"`) ||
		!strings.Contains(log, `login refused: user="mo"`) {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestTokensExpireAndNeedTheSameSecret(t *testing.T) {
	t.Parallel()
	config := Config{Secret: "the cluster's secret"}
	r := start(t, config)
	token, local := do(r, api.Login, api.Credentials{User: "guest", Password: "guest"}), auth.Peer{Local: true}
	for _, c := range []struct {
		secret string
		at     time.Time
		good   bool
	}{
		{config.Secret, token.Expires.Add(-time.Second), true}, {config.Secret, token.Expires, false}, {"another", time.Now(), false}, {"", time.Now(), false},
	} {
		other := authenticator{Cluster: &r.config.Cluster, guard: r.config.Broker.Guard(), tokenKey: newTokenKey(c.secret)}
		if _, err := other.redeem(t.Context(), local, token.Token, c.at); (err == nil) != c.good {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
