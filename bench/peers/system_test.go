//go:build linux

package peers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
)

const nodes = 3

// system is a running cluster of one broker.
type system interface {
	// newQueue makes an empty queue, to which clients connect through its leader or through a follower.
	newQueue(name string, seat seat) queue
	pids() []int
}

type queue interface {
	loadgen.Target
	// depth is the messages that the broker still holds.
	depth() int
	remove()
}

// seat says where the clients connect.
type seat string

const (
	onLeader   seat = "leader"
	onFollower seat = "follower"
)

func (s seat) node(leader int) int {
	if s == onLeader {
		return leader
	}
	return (leader + 1) % nodes
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// spawn starts a peer's process in a group of its own, which is killed when the benchmark ends.
func spawn(t testing.TB, dir string, env []string, program string, args ...string) (pid int) {
	t.Helper()
	output, err := os.CreateTemp(dir, "output")
	check(t, err)
	defer output.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), env...), output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	started, reap, exited := make(chan error), make(chan struct{}), make(chan struct{})
	go func() {
		// Pdeathsig follows the thread that started the process, so that thread must outlive it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		if started <- err; err == nil {
			<-reap
			_ = cmd.Wait() // reports the kill
		}
	}()
	check(t, <-started)
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may have gone
		close(reap)
		<-exited
		if text, _ := os.ReadFile(output.Name()); t.Failed() {
			t.Logf("%s:\n%s", filepath.Base(program), text[max(len(text)-2000, 0):])
		}
	})
	return cmd.Process.Pid
}

// find returns the program that a variable names, or else the one on the PATH.
func find(variable, name string) (string, error) {
	if named := os.Getenv(variable); named != "" {
		name = named
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w; put it on the PATH or name it in %s", err, variable)
	}
	return filepath.Abs(path)
}
