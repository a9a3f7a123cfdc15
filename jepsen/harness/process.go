package harness

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/quoratemq/quorate/jepsen/harness/transcript"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// Command describes one run of a program, which is quorate unless Binary is set.
type Command struct {
	Binary string
	Args   []string
	// Env holds NAME=VALUE pairs. The test's own QUORATE_* variables are not passed on.
	Env []string
	Dir string
	// Stdin is the process's input. If it is nil, the input stays open until
	// CloseInput and is fed by Process.Input.
	Stdin io.Reader
	// Stdout, if set, takes the output in place of Process.Stdout.
	Stdout io.Writer
	// Nice lowers the process's CPU priority.
	Nice bool
	// Group gives the process a group of its own, so that Kill also ends its children.
	Group bool
}

// Process is a running or finished process.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	input          io.WriteCloser
	stdout, stderr transcript.Buffer
	exited         chan struct{}
}

// Result is what a finished process left. Code is -1 if a signal ended it.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs quorate with the given input and arguments, to its end.
func Run(t testing.TB, stdin string, args ...string) Result {
	t.Helper()
	return Spawn(t, Command{Args: args, Stdin: strings.NewReader(stdin)}).Wait()
}

// Spawn starts a process, which is killed when the test ends.
func Spawn(t testing.TB, command Command) *Process {
	t.Helper()
	p := spawn(t, command)
	t.Cleanup(p.Kill)
	return p
}

func spawn(t testing.TB, command Command) *Process {
	t.Helper()
	if command.Binary == "" {
		command.Binary = Binary(t)
	}
	cmd := exec.Command(command.Binary, command.Args...)
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Dir = command.Dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "QUORATE_") })
	cmd.Env = append(cmd.Env, command.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = command.Stdin, command.Stdout, &p.stderr
	cmd.SysProcAttr = childAttributes(command.Group)
	cmd.WaitDelay = 5 * time.Second
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stdin == nil {
		var err error
		p.input, err = cmd.StdinPipe()
		Check(t, err)
	}

	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, not the process.
		// The thread is never unlocked, and so ends here along with its priority.
		runtime.LockOSThread()
		defer close(p.exited)
		if command.Nice {
			lowerThreadPriority()
		}
		forking.Lock()
		err := cmd.Start()
		forking.Unlock()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome is in cmd.ProcessState
		}
	}()
	if err := <-started; err != nil {
		t.Fatalf("start %s: %v", p, err)
	}
	return p
}

// String returns the command line.
func (p *Process) String() string { return p.cmd.String() }

// Pid returns the process ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Output returns the standard output so far, and then the standard error.
func (p *Process) Output() string { return p.Stdout() + p.Stderr() }

// Input writes to the standard input of a process started without Stdin.
func (p *Process) Input(text string) {
	p.t.Helper()
	if _, err := io.WriteString(p.input, text); err != nil {
		p.t.Fatalf("write to %s: %v\n%s", p, err, p.Stderr())
	}
}

// CloseInput ends the standard input of a process started without Stdin.
func (p *Process) CloseInput() {
	_ = p.input.Close() // fails only if the process has already gone
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Fatalf("signal %s: %v", p, err)
	}
}

// Wait waits for the process to exit.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(wait.Timeout):
		p.t.Fatalf("%s is still running after %v\n%s", p, wait.Timeout, tail(p.Stderr()))
	}
	return Result{Stdout: p.Stdout(), Stderr: p.Stderr(), Code: p.cmd.ProcessState.ExitCode()}
}

// Kill sends SIGKILL and waits until the process has gone. It may be repeated.
func (p *Process) Kill() {
	if p.cmd.SysProcAttr.Setpgid && p.Running() {
		_ = syscall.Kill(-p.Pid(), syscall.SIGKILL) // fails only if the group has already gone
	}
	_ = p.cmd.Process.Kill() // fails only if the process has already gone
	<-p.exited
}

// CPUTime returns what the processes have used so far, in the kernel too. It skips the test except on Linux.
func CPUTime(t testing.TB, pids ...int) (total time.Duration) {
	t.Helper()
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			t.Skipf("this needs Linux's /proc: %v", err)
		}
		stat, err := process.Stat()
		Check(t, err)
		total += time.Duration(stat.CPUTime() * float64(time.Second))
	}
	return total
}

func tail(log string) string {
	const shown = 120
	lines := strings.SplitAfter(log, "\n")
	return strings.Join(lines[max(0, len(lines)-shown):], "")
}
