package main

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const fileWithVariables = `cluster_secret = "${TEST_SECRET}"
[[user]]
name = "ana"
roles = ["admin"]
password = "${TEST_PASSWORD}"
`

func TestSecretsComeFromTheEnvironment(t *testing.T) {
	t.Parallel()
	env := []string{"TEST_SECRET=0123456789abcdef0123", "TEST_PASSWORD=from the environment"}
	path := writeFile(t, "q.toml", fileWithVariables)
	check := func(env []string) harness.Result {
		return harness.Spawn(t, harness.Command{Args: []string{"config", "check", path}, Env: env}).Wait()
	}
	wantFailure(t, check(nil), exitFailure, "q.toml:1: cluster_secret: the environment variable TEST_SECRET is not set")
	wantFailure(t, check(env[:1]), exitFailure, "q.toml:5: password: the environment variable TEST_PASSWORD is not set")
	wantFailure(t, check([]string{"TEST_SECRET=short", env[1]}), exitFailure, "needs at least 16")

	node := harness.Start(t, harness.Options{Nodes: 1, Config: fileWithVariables, Env: env}).Nodes[0]
	for password, right := range map[string]bool{"from the environment": true, "${TEST_PASSWORD}": false} {
		_, err := api.WhoAmI.Call(t.Context(), api.Client{Address: node.Address, User: "ana", Password: password}, api.Empty{})
		if (err == nil) != right {
			t.Errorf("a login with %q: %v", password, err)
		}
	}
	properties := writeFile(t, "mq.properties", "imqDefaultUsername=ana\nimqDefaultPassword=${TEST_PASSWORD}\n")
	whoAmI := func(env []string) harness.Result {
		return harness.Spawn(t, harness.Command{Args: []string{"user", "whoami", "--address", node.Address, "--connection-file", properties}, Env: env}).Wait()
	}
	if got := whoAmI(env); !strings.Contains(got.Stdout, "ana") {
		t.Errorf("with a connection file: %+v", got)
	}
	wantFailure(t, whoAmI(nil), exitFailure, "imqDefaultPassword: the environment variable TEST_PASSWORD is not set")
}

func TestOtherVariablesAreNotTheEnvironments(t *testing.T) {
	t.Setenv("TEST_PASSWORD", "p&q r")
	c, err := readConfig("q.toml", []byte(`
[[queue]]
name = "a"
push_to = "queue:a.${region}@east"
[[provider]]
name = "east"
address = "mq://localhost"
password = "$${TEST_PASSWORD}"
options = { imqKeyStorePassword = "${TEST_PASSWORD}" }
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	if p := c.Providers[0]; p.Password != "${TEST_PASSWORD}" || p.Options["imqKeyStorePassword"] != "p&q r" ||
		c.Entries[0].Settings["push_to"] != "queue:a.${region}@east" {
		t.Errorf("got %+v", c)
	}
	if again, err := readConfig("shown.toml", []byte(formatConfig(c.Config)), nil); err != nil || again.Providers[0].Password != "${TEST_PASSWORD}" {
		t.Errorf("as config show writes it: %+v, %v", again, err)
	}

	plan, err := readListenText(t, `
[factory.default]
imqDefaultPassword = "${TEST_PASSWORD}"
imqConfiguredClientID = "${u}app"
[[listener]]
destination = "jms:/a?transport.jms.Password=${TEST_PASSWORD}&transport.jms.DurableSubscriberClientID=${u}app"
exec = "echo ${JMS_TYPE}"
[[listener]]
destination = "b"
post = "http://localhost/hook"
header = ["Authorization: Bearer ${TEST_PASSWORD}"]
`)
	if err != nil {
		t.Fatal(err)
	}
	factory := plan.factories["default"].properties
	got := []string{
		factory["imqDefaultPassword"], factory["imqConfiguredClientID"], plan.listeners[0].config.Properties["imqDefaultPassword"],
		plan.listeners[0].exec, plan.listeners[1].headers.Get("Authorization"), plan.listeners[0].config.ClientID,
	}
	if strings.Join(got, "|") != "p&q r|${u}app|p&q r|echo ${JMS_TYPE}|Bearer p&q r|${u}app" {
		t.Errorf("the listeners' file gives %q", got)
	}
}

func TestAMisreadTextIsNeverASecret(t *testing.T) {
	t.Parallel()
	if _, err := load(t, map[string]string{"QUORATE_CLUSTER_SECRET": "${THE_CLUSTER_SECRET}"}); err == nil || !strings.Contains(err.Error(), "did not replace") {
		t.Errorf("in a variable: %v", err)
	}
	for content, want := range map[string]string{
		"${ADMIN_PASSWORD}\n": "holds a variable's name", "\nsecret\n": "first line", "secret \r\n": "a space", "secret\r": "CR alone", "s\xe9cret\n": "not UTF-8",
	} {
		text := "[[user]]\nname = 'a'\npassword_file = " + tomlString(writeFile(t, "password", content))
		if _, err := readConfig("q.toml", []byte(text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a password file of %q: %v", content, err)
		}
	}
}
