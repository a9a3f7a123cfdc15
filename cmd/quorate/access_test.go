package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// adminOnlyReads are the routes that change nothing, and yet show what a monitor may not see.
var adminOnlyReads = []string{"list-messages", "count-messages", "get-message", "list-users", "get-config"}

// TestSecuredNode has users from its file, TLS, and an admin port.
func TestSecuredNode(t *testing.T) {
	t.Parallel()
	authority, adminPort := harness.NewAuthority(t), harness.Loopback(harness.ReservePorts(t))
	certificate := authority.Issue("node")
	hash := harness.Run(t, "mo-secret\n", "user", "hash", "mo").Stdout
	node := harness.Start(t, harness.Options{Nodes: 1, Config: fmt.Sprintf(`admin_listen = %q
tls = { certificate = %q, key = %q }
user = [
  { name = "app", password = "app-secret", roles = ["billing"] },
  { name = "mo", password_hash = %q, roles = ["monitor"] },
  { name = "ana", password = "ana-secret", roles = ["admin"] },
]`, adminPort, certificate.File, certificate.KeyFile, strings.TrimSpace(hash))}).Nodes[0]

	ask := func(t *testing.T, address, user, method, path string) (int, string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, "https://"+address+path, nil)
		if err != nil {
			t.Fatal(err)
		}
		if user != "" {
			request.SetBasicAuth(user, user+"-secret")
		}
		response, err := (&http.Transport{TLSClientConfig: authority.ClientConfig(), DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(body)
	}

	t.Run("every route checks its caller", func(t *testing.T) {
		wildcard := regexp.MustCompile(`\{\w+\}`)
		for _, spec := range append(api.Specs(), api.Spec{Method: http.MethodGet, Path: api.MetricsPath}) {
			allowed := []string{"ana"}
			switch {
			case spec == api.Login.Spec:
				continue
			case spec == api.WhoAmI.Spec || spec == api.Logout.Spec:
				allowed = []string{"ana", "mo", "app"}
			case spec.Method == http.MethodGet && !slices.Contains(adminOnlyReads, spec.Name):
				allowed = []string{"ana", "mo"}
			}
			path := wildcard.ReplaceAllString(strings.Replace(spec.Path, "{destination}", "queue:q", 1), "x")
			for _, user := range []string{"", "app", "mo", "ana"} {
				code, body := ask(t, adminPort, user, spec.Method, path)
				good := code == http.StatusForbidden
				if user == "" {
					good = code == http.StatusUnauthorized
				} else if slices.Contains(allowed, user) {
					good = slices.Contains([]int{200, 400, 404, 409}, code) && !strings.Contains(body, "no such route")
				}
				if !good {
					t.Errorf("%s as %q: %d %.200s", spec.Pattern(), user, code, body)
				}
			}
			if code, _ := ask(t, node.Address, "ana", spec.Method, path); code != http.StatusMisdirectedRequest {
				t.Errorf("%s on the client port: %d", spec.Pattern(), code)
			}
		}
		for _, line := range []string{`act="purge" user="mo"`, `outcome="refused"`, `act="create-destination" user="ana"`, `outcome="done"`} {
			wait.For(t, line, func() bool { return strings.Contains(node.Log(), line) })
		}
	})

	t.Run("commands log in and find the admin port", func(t *testing.T) {
		c := runner{t, "mqssl://" + node.Address + "/ssljms"}
		as := func(user string, args ...string) []string {
			return append(args, "--tls-ca", authority.File, "--user", user, "--password-file", writeFile(t, "password", user+"-secret"))
		}
		wantFailure(t, c.run("", "queue", "list", "--tls-ca", authority.File), command.ExitFailure, "--user")
		wantFailure(t, c.run("", "status"), command.ExitFailure, "certificate")
		wantFailure(t, c.run("", as("mo", "user", "list")...), command.ExitFailure, "lacks the role admin")
		wantRow(t, c.ok("", as("mo", "status")...), "node0", "up")
		c.ok("old\n", as("ana", "user", "add", "bo", "--roles", "billing")...)
		c.ok("bo-secret\r\n", as("ana", "user", "passwd", "bo", "--digest")...)
		c.ok("", as("ana", "user", "set-roles", "bo", "monitor", "audit")...)
		if caller := document[api.Caller](c, as("bo", "user", "whoami")...); !caller.Monitor || caller.Admin {
			t.Errorf("bo is %+v", caller)
		}
		wantRow(t, c.ok("", as("ana", "user", "list")...), "bo", "audit, monitor", "yes")
		if token := document[api.Token](c, as("bo", "user", "token")...); token.Token == "" {
			t.Error("no token")
		}
		c.ok("", as("ana", "user", "remove", "bo", "--yes")...)
		wantFailure(t, c.run("", as("bo", "user", "whoami")...), command.ExitFailure, "wrong user name or password")
	})

	if log := node.Log(); strings.Contains(log, "-secret") || strings.Contains(log, "argon2") {
		t.Errorf("a secret is in the log:\n%s", log)
	}
}
