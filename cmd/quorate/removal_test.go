package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// startWith starts a node with a configuration file, and returns the file's path.
func startWith(t *testing.T, node *harness.Node, text string) string {
	t.Helper()
	path := writeFile(t, "q.toml", text)
	node.Args = []string{"--config", path}
	node.Start()
	node.WaitReady()
	return path
}

func userNames(c runner) (names string) {
	c.t.Helper()
	for _, u := range document[api.Config](c, "config", "show").Users {
		names += u.Name + " "
	}
	return strings.TrimSpace(names)
}

func adminTable(name string) string {
	return fmt.Sprintf("[[user]]\nname = %q\nroles = ['admin']\npassword = '%s-secret'\n", name, name)
}

func TestAStartBringsBackNothingThatWasRemoved(t *testing.T) {
	t.Parallel()
	first := adminTable("admin") + `
[variables]
region = "eu"
[[provider]]
name = "east"
address = "mq://127.0.0.1:1"
[[queue]]
name = "orders.>"
roles = { temps = "read" }
[[queue]]
name = "invoices"
max_depth = 7
`
	node := harness.New(t, harness.Options{Nodes: 1}).Nodes[0]
	startWith(t, node, first)
	admin := runner{t, node.Address}.as("admin", "admin-secret")
	ana := admin.as("ana", "ana-secret")
	admin.ok("ana-secret", "user", "add", "ana", "--roles", "admin")
	admin.ok("bo-secret", "user", "add", "bo", "--roles", "admin")
	for _, line := range []string{"user remove admin", "user remove bo", "provider delete east", "variable delete region", "queue delete orders.>", "queue delete invoices"} {
		ana.ok("", strings.Fields(line+" --yes")...)
	}
	node.Stop()

	// The file has not named bo before, and cy is new.
	path := startWith(t, node, adminTable("bo")+adminTable("cy")+first)
	if got := document[api.Config](ana, "config", "show"); userNames(ana) != "ana cy" || len(got.Providers)+len(got.Variables)+len(got.Entries) > 0 {
		t.Fatalf("after the restart the cluster has %+v", got)
	}
	wantFailure(t, admin.run("", "user", "whoami"), command.ExitFailure, "wrong user name or password")
	if !strings.Contains(node.Log(), `subject="user:admin"`) {
		t.Errorf("the log does not name the user who was left out:\n%s", node.Log())
	}

	if asked := ana.run("", "config", "apply", path); asked.Code == 0 || userNames(ana) != "ana cy" {
		t.Errorf("config apply brings users back without asking: %+v", asked)
	}
	if made := ana.ok("", "config", "apply", path, "--yes"); !strings.Contains(made, "was removed, and comes back") {
		t.Errorf("config apply says %s", made)
	}
	admin.ok("", "user", "whoami")
}

// Format 1 has no record of who was removed.
func TestTheUpgradeBringsBackNoUser(t *testing.T) {
	t.Parallel()
	node := fixtureNode(t)
	operator := runner{t, node.Address}.as("operator", fixturePassword)
	startWith(t, node, adminTable("removed"))
	if got := userNames(operator); got != "operator" {
		t.Fatalf("after the upgrade the users are %s", got)
	}
	node.Stop()
	startWith(t, node, adminTable("removed")+adminTable("added"))
	if got := userNames(operator); got != "added operator" {
		t.Errorf("after the next start the users are %s", got)
	}
}

func TestAStoredPlaceholderStopsBeingThePassword(t *testing.T) {
	t.Parallel()
	const file = `
[[user]]
name = "ana"
roles = ["admin"]
password = "${TEST_PASSWORD}"
[[user]]
name = "bo"
password = "${TEST_PASSWORD}"
[[provider]]
name = "east"
address = "mq://127.0.0.1:1"
password = "${TEST_PASSWORD}"
`
	// The escape stores what a release without variables made of the same file.
	node := harness.New(t, harness.Options{Nodes: 1}).Nodes[0]
	startWith(t, node, strings.ReplaceAll(file, "${", "$${"))
	literal := runner{t, node.Address}.as("ana", "${TEST_PASSWORD}")
	literal.ok("his own", "user", "passwd", "bo")
	node.Stop()

	node.Env = []string{"TEST_PASSWORD=from the environment"}
	startWith(t, node, file)
	wantFailure(t, literal.run("", "user", "whoami"), command.ExitFailure, "wrong user name or password")
	literal.as("bo", "his own").ok("", "user", "whoami")
	expanded := writeFile(t, "q.toml", strings.ReplaceAll(file, "${TEST_PASSWORD}", "from the environment"))
	changes := document[api.Applied](literal.as("ana", "from the environment"), "config", "apply", expanded, "--dry-run").Changes
	if len(changes) != 1 || changes[0].Subject != "user:bo" {
		t.Errorf("the cluster differs from the file in %+v", changes)
	}
}

func TestTheLastAdminStays(t *testing.T) {
	t.Parallel()
	c := runner{t, harness.Start(t, harness.Options{Nodes: 1, Config: adminTable("ana")}).Nodes[0].Address}
	ana := c.as("ana", "ana-secret")
	wantFailure(t, ana.run("", "user", "remove", "ana", "--yes"), command.ExitFailure, "nobody who could manage")
	wantFailure(t, ana.run("", "config", "apply", writeFile(t, "q.toml", "auto_create = true"), "--prune", "--yes"), command.ExitFailure, "nobody who could manage")
	wantFailure(t, c.run("", "user", "list"), command.ExitFailure, "--user")
}

func TestANewPasswordChangesNothingElse(t *testing.T) {
	t.Parallel()
	c := runner{t, harness.Start(t, harness.Options{Nodes: 1, Config: adminTable("ana")}).Nodes[0].Address}
	ana := c.as("ana", "ana-secret")
	ana.ok("one", "user", "add", "bo", "--roles", "billing", "--digest")
	ana.ok("two", "user", "passwd", "bo")
	wantRow(t, ana.ok("", "user", "list"), "bo", "billing", "yes")
	ana.ok("three", "user", "passwd", "bo", "--digest=false")
	wantRow(t, ana.ok("", "user", "list"), "bo", "billing", "no")
}

func TestAnEndedTokenStaysDead(t *testing.T) {
	t.Parallel()
	cluster := harness.Start(t, harness.Options{Config: "cluster_secret = 'the same on every node'\npartitions = 1\n" + adminTable("ana")})
	first, last := cluster.Nodes[0], cluster.Nodes[2]
	ana := api.Client{Address: first.Address, User: "ana", Password: "ana-secret"}
	done := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	login := func(user string) string {
		token, err := api.Login.Call(t.Context(), ana, api.Credentials{User: user, Password: user + "-secret"})
		done(token, err)
		return token.Token
	}
	want := func(what, token string, code int, nodes ...*harness.Node) {
		t.Helper()
		for _, node := range nodes {
			if got, _ := harness.Request(http.MethodGet, node.Address, api.WhoAmI.Path, token); got != code {
				t.Errorf("%s, at %s: got %d, want %d", what, node.Name, got, code)
			}
		}
	}

	// With the same hash, the second bo has exactly the credentials of the first.
	bo := api.NewUser{Name: "bo", Secret: api.Secret{PasswordHash: strings.TrimSpace(harness.Run(t, "bo-secret", "user", "hash", "bo").Stdout)}}
	done(api.CreateUser.Call(t.Context(), ana, bo))
	old := login("bo")
	done(api.DeleteUser.Call(t.Context(), ana, api.NameRef{Name: "bo"}))
	done(api.CreateUser.Call(t.Context(), ana, bo))
	want("the token of a removed user whose name has returned", old, http.StatusUnauthorized, cluster.Nodes...)

	ended, kept := login("ana"), login("ana")
	want("a token", ended, http.StatusOK, cluster.Nodes...)
	last.Stop()
	if code, _ := harness.Request(http.MethodPost, first.Address, api.Logout.Path, ended); code != http.StatusOK {
		t.Fatalf("logging out is answered with %d", code)
	}
	want("after logging out", ended, http.StatusUnauthorized, cluster.Others(last)...)
	last.Start()
	wait.For(t, "the node to answer", func() bool { code, _ := harness.Get(last.Address, api.HealthPath); return code == http.StatusOK })
	want("at a node that missed the logout", ended, http.StatusUnauthorized, last)
	cluster.KillAll()
	cluster.RestartAll()
	cluster.WaitReady()
	want("after a restart", ended, http.StatusUnauthorized, cluster.Nodes...)
	want("the same user's other token", kept, http.StatusOK, cluster.Nodes...)
}
