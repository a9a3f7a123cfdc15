//go:build linux

package peer

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

// Process is a peer's process, in a group of its own.
type Process struct {
	Pid    int
	output string
	// Kill sends SIGKILL to the group, and waits for the process. It may be repeated.
	Kill func()
}

// Spawn starts a process, which is killed when the test ends.
func Spawn(t testing.TB, dir string, env []string, program string, args ...string) *Process {
	t.Helper()
	output, err := os.CreateTemp(dir, "output")
	harness.Check(t, err)
	defer func() { _ = output.Close() }() // the process has its own copy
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
	harness.Check(t, <-started)
	p := &Process{Pid: cmd.Process.Pid, output: output.Name(), Kill: sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may have gone
		close(reap)
		<-exited
	})}
	t.Cleanup(func() {
		p.Kill()
		if text := p.Output(); t.Failed() {
			t.Logf("%s:\n%s", filepath.Base(program), text[max(len(text)-2000, 0):])
		}
	})
	return p
}

// Output returns what the process has written so far.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.output) // Spawn made it
	return string(text)
}

// Find returns the program that a variable names, or else the one on the PATH.
func Find(variable, name string) (string, error) {
	if named := os.Getenv(variable); named != "" {
		name = named
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w; put it on the PATH or name it in %s", err, variable)
	}
	return filepath.Abs(path)
}
