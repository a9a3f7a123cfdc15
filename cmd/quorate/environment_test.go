package main

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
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
	wantFailure(t, check(nil), command.ExitFailure, "q.toml:1: cluster_secret: the environment variable TEST_SECRET is not set")
	wantFailure(t, check(env[:1]), command.ExitFailure, "q.toml:5: password: the environment variable TEST_PASSWORD is not set")
	wantFailure(t, check([]string{"TEST_SECRET=short", env[1]}), command.ExitFailure, "needs at least 16")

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
	wantFailure(t, whoAmI(nil), command.ExitFailure, "imqDefaultPassword: the environment variable TEST_PASSWORD is not set")
}
