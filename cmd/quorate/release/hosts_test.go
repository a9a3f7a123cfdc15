//go:build release && linux

package release

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/skip"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// newNetwork makes a namespace for the operator's machine and one for each
// host, joined by a bridge. Nothing leads from them to any other network.
func newNetwork(t *testing.T) (operator string, hosts []string) {
	ip := func(format string, args ...any) {
		t.Helper()
		run(t, "", append([]string{"ip"}, strings.Fields(fmt.Sprintf(format, args...))...)...)
	}
	add := func(name string) string {
		name = fmt.Sprintf("quorate-%d-%s", os.Getpid(), name)
		if output, err := exec.Command("ip", "netns", "add", name).CombinedOutput(); errors.Is(err, exec.ErrNotFound) {
			skip.Unavailable(t, err)
		} else if err != nil { // CI can install iproute2, but cannot give itself the privilege
			t.Skipf("SKIPPED: this needs the right to create network namespaces: %v %s", err, output)
		}
		t.Cleanup(func() { check(t, exec.Command("ip", "netns", "delete", name).Run()) })
		ip("-n %s link set lo up", name)
		return name
	}
	operator = add("operator")
	ip("-n %s link add switch up type bridge", operator)
	ip("-n %s address add 10.0.0.100/24 dev switch", operator)
	for i := 1; i <= 3; i++ {
		host := add(fmt.Sprint("host", i))
		ip("-n %s link add port%d up master switch type veth peer name eth0 netns %s", operator, i, host)
		ip("-n %s address add 10.0.0.%d/24 dev eth0", host, i)
		ip("-n %s link set eth0 up", host)
		hosts = append(hosts, host)
	}
	return operator, hosts
}

func TestThreeHostGuide(t *testing.T) {
	operator, hosts := newNetwork(t)
	dir, binary := t.TempDir(), harness.Binary(t)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(read(t, inCheckout(t, "docs/deploy/README.md")), -1)
	prepare, use := blocks[0][1], blocks[1][1]
	shell := func(script string) harness.Result {
		return harness.Spawn(t, harness.Command{
			Binary: "ip", Args: []string{"netns", "exec", operator, "sh", "-ec", script},
			Env: []string{"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH")}, Dir: dir, Stdin: strings.NewReader(""),
		}).Wait()
	}
	succeed := func(script string) string {
		t.Helper()
		r := shell(script)
		if r.Code != 0 {
			t.Fatalf("%s\n%+v", script, r)
		}
		return r.Stdout
	}
	succeed("echo 'a long secret' > admin.password; echo 'another secret' > shop.password\n" + prepare)

	unit := regexp.MustCompile("(?m)^ExecStart=(.*)").FindStringSubmatch(read(t, inCheckout(t, "docs/deploy/quorate.service")))[1]
	start := func(i int) *harness.Process {
		etc := filepath.Join(dir, fmt.Sprint("10.0.0.", i+1))
		command := strings.NewReplacer("/usr/local/bin/quorate", binary, "/etc/quorate", etc, "/var/lib/quorate", filepath.Join(etc, "data")).Replace(unit)
		return harness.Spawn(t, harness.Command{
			Binary: "ip", Args: append([]string{"netns", "exec", hosts[i]}, strings.Fields(command)...),
			Env: strings.Fields(read(t, filepath.Join(etc, "node.env"))),
		})
	}
	nodes := []*harness.Process{start(0), start(1), start(2)}
	exports := strings.Join(regexp.MustCompile("(?m)^export .*\n").FindAllString(use, -1), "")
	wait.For(t, "every node to admit the administrator and be ready", func() bool {
		return shell(exports+"for i in 1 2 3; do quorate send ready x --address mqssl://10.0.0.$i:7676 --timeout 2s; done").Code == 0
	})
	succeed(use)

	for what, script := range map[string]string{
		"guest":                 "unset QUORATE_USER QUORATE_PASSWORD; quorate send orders x",
		"plain text":            "quorate send orders x --address mqtcp://10.0.0.1:7676 --timeout 2s",
		"a queue without right": "quorate send ready x --user shop --password-file shop.password",
	} {
		if r := shell(exports + script); r.Code != 1 {
			t.Errorf("%s was not refused: %+v", what, r)
		}
	}

	nodes[0].Signal(syscall.SIGKILL)
	if got := succeed(exports + "quorate receive orders --count 1 --user shop --password-file shop.password"); got != "first order\n" {
		t.Errorf("with a host down, received %q", got)
	}

	succeed(exports + "quorate user add ana --roles admin < admin.password; quorate user remove admin --yes")
	nodes[0].Wait()
	restarted := start(0)
	wait.For(t, "the host to read its file again", func() bool { return strings.Contains(restarted.Stderr(), `subject="user:admin"`) })
	if got := succeed(exports + "quorate user list --user ana"); strings.Contains(got, "\nadmin") {
		t.Errorf("the file's admin is back:\n%s", got)
	}
}
