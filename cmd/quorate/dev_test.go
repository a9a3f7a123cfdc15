package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

type devRun struct {
	*harness.Process
	pids []int
}

func startDev(t *testing.T, dir string, port int, args ...string) devRun {
	t.Helper()
	run := devRun{Process: harness.Spawn(t, harness.Command{
		Args: append([]string{"dev", "--port", strconv.Itoa(port)}, args...),
		Env:  []string{"QUORATE_NAME=stray", "QUORATE_DATA=stray"}, // these must not reach the nodes
		Dir:  dir,
	})}
	wait.For(t, "dev to be ready", func() bool {
		if !run.Running() {
			t.Fatalf("dev exited: %s", run.Stderr())
		}
		return strings.Contains(run.Stdout(), "Ctrl-C")
	})
	for _, match := range regexp.MustCompile(`node\d +pid (\d+)`).FindAllStringSubmatch(run.Stdout(), -1) {
		pid, _ := strconv.Atoi(match[1])
		run.pids = append(run.pids, pid)
	}
	return run
}

func (r devRun) interrupt(t *testing.T) {
	t.Helper()
	r.Signal(syscall.SIGINT)
	if result := r.Wait(); result.Code != 0 {
		t.Fatalf("after Ctrl-C: %+v", result)
	}
	for _, pid := range r.pids {
		if syscall.Kill(pid, 0) == nil {
			t.Errorf("child %d is still there", pid)
		}
	}
}

// TestDevTour does what dev's own output suggests.
func TestDevTour(t *testing.T) {
	t.Parallel()
	port, dir := harness.ReservePorts(t), t.TempDir()
	dev := startDev(t, dir, port)
	c := runner{t, fmt.Sprintf("127.0.0.1:%d,127.0.0.1:%d,127.0.0.1:%d", port, port+10, port+20)}
	if !strings.Contains(dev.Stdout(), "Address list: "+c.address+"\n") || !strings.Contains(dev.Stdout(), " send orders hello") || len(dev.pids) != 3 {
		t.Fatalf("dev printed:\n%s", dev.Stdout())
	}
	c.ok("", "send", "orders", "hello")

	if err := syscall.Kill(dev.pids[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	advice := regexp.MustCompile(`node0 \(pid \d+\) has ended: signal: killed. To start it again:\n  \S+ (.*)\n`)
	wait.For(t, "dev to report the kill", func() bool { return advice.MatchString(dev.Stdout()) })
	if got := c.ok("", "receive", "orders", "--count", "1"); got != "hello\n" {
		t.Errorf("received %q", got)
	}
	row := regexp.MustCompile(fmt.Sprintf(`node0 +down .*\nnode1 +up +127.0.0.1:%d +127.0.0.1:%d `, port+10, port+11))
	if got := c.ok("", "status"); !row.MatchString(got) {
		t.Errorf("status printed:\n%s", got)
	}

	revived := harness.Spawn(t, harness.Command{Args: strings.Fields(advice.FindStringSubmatch(dev.Stdout())[1]), Dir: dir})
	waitReady(t, revived, harness.Loopback(port))
	runner{t, harness.Loopback(port)}.ok("", "send", "orders", "kept")
	revived.Signal(syscall.SIGTERM)
	revived.Wait()

	wantFailure(t, harness.Spawn(t, harness.Command{Args: []string{"dev", "--port", strconv.Itoa(port + 50)}, Dir: dir}).Wait(),
		command.ExitFailure, "quorate-dev", "in use")
	dev.interrupt(t)

	wantFailure(t, harness.Spawn(t, harness.Command{Args: []string{"dev", "--nodes", "1", "--port", strconv.Itoa(port)}, Dir: dir}).Wait(),
		command.ExitFailure, "holds a cluster of 3 nodes")
	// The messages outlast the run, and even a change of ports.
	again := startDev(t, dir, port+50)
	if got := (runner{t, harness.Loopback(port + 50)}).ok("", "receive", "orders", "--count", "1"); got != "kept\n" {
		t.Errorf("in the next run, received %q", got)
	}
	again.interrupt(t)
}

func TestKilledDevLeavesNoOrphans(t *testing.T) {
	dir := t.TempDir()
	dev := startDev(t, dir, harness.ReservePorts(t), "--nodes", "2", "--data", "two nodes")
	if len(dev.pids) != 2 {
		t.Fatalf("dev printed:\n%s", dev.Stdout())
	}
	dev.Signal(syscall.SIGKILL)
	// Signal 0 would find a child that init has yet to reap, so the logs are the witness.
	for i := range dev.pids {
		wait.For(t, "an orphan to stop", func() bool {
			log, _ := os.ReadFile(filepath.Join(dir, "two nodes", fmt.Sprintf("node%d.log", i)))
			return strings.HasSuffix(string(log), "stopped\n")
		})
	}
}

func TestDevThatCannotStartSaysWhy(t *testing.T) {
	for _, network := range []string{"tcp", "udp"} { // dev itself finds the first, and a child the second
		port, dir := harness.ReservePorts(t), filepath.Join(t.TempDir(), "dev")
		occupy(t, network, harness.Loopback(port+21))
		wantFailure(t, harness.Run(t, "", "dev", "--data", dir, "--port", strconv.Itoa(port)),
			command.ExitFailure, harness.Loopback(port+21), "already in use")
		if code, _ := harness.Get(harness.Loopback(port), "/healthz"); code != 0 {
			t.Error("node0 was left running")
		}
	}
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, harness.Run(t, "", "dev", "--data", file, "--port", strconv.Itoa(harness.ReservePorts(t))), command.ExitFailure, "not a directory")
}

func TestDevRefusesNodesThatItCouldNotReach(t *testing.T) {
	authority := harness.NewAuthority(t)
	own := authority.Issue("node")
	for _, strict := range [][]string{
		{"QUORATE_TLS_REQUIRED=true"},
		{"QUORATE_TLS_CLIENT_AUTH=required", "QUORATE_TLS_CLIENT_CA=" + authority.File},
	} {
		wantFailure(t, harness.Spawn(t, harness.Command{
			Args: []string{"dev", "--nodes", "1", "--port", strconv.Itoa(harness.ReservePorts(t))},
			Env:  append(strict, "QUORATE_TLS_CERTIFICATE="+own.File, "QUORATE_TLS_KEY="+own.KeyFile),
			Dir:  t.TempDir(),
		}).Wait(), command.ExitFailure, "plain text", "QUORATE_TLS_REQUIRED")
	}
}
