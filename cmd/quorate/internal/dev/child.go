package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/config"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/cmd/quorate/internal/serve"
	"github.com/quoratemq/quorate/wire/server"
)

// stopTimeout is how long a child has between SIGTERM and SIGKILL.
const stopTimeout = 10 * time.Second

// child is the process of one node. Its exported fields are its
// configuration file, which also lets the user start it again by hand.
type child struct {
	Name    string   `toml:"name"`
	Data    string   `toml:"data"`
	Listen  string   `toml:"listen"`
	Cluster string   `toml:"cluster"`
	Join    []string `toml:"join"`
	Expect  int      `toml:"expect"`

	dir string
	cmd *exec.Cmd
}

func nodeName(i int) string { return "node" + strconv.Itoa(i) }

func (n *child) configPath() string { return filepath.Join(n.dir, n.Name+".toml") }
func (n *child) logPath() string    { return filepath.Join(n.dir, n.Name+".log") }

func (n *child) restartCommand() string {
	return output.ShellWord(os.Args[0]) + " serve --config " + output.ShellWord(n.configPath())
}

// checkPorts fails if a port is in use, since another cluster there could be mistaken for this one.
func (n *child) checkPorts() error {
	for _, port := range [][2]string{{"client", n.Listen}, {"cluster", n.Cluster}} {
		listener, err := server.Listen(port[0], port[1])
		if err != nil {
			return fmt.Errorf("%w; --port chooses other ports", err)
		}
		_ = listener.Close()
	}
	return nil
}

// start starts the node, which is stopped when ctx ends. The caller must wait for n.cmd.
func (n *child) start(ctx context.Context) error {
	text, err := toml.Marshal(n)
	if err != nil {
		return err
	}
	text = append([]byte("# Written anew by each run of quorate dev.\n"), text...)
	if err := os.WriteFile(n.configPath(), text, 0o600); err != nil {
		return err
	}
	log, err := os.OpenFile(n.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // the child writes to its own copy
	self, err := os.Executable()
	if err != nil {
		return err
	}

	n.cmd = exec.CommandContext(ctx, self, "serve", "--config", n.configPath(), "--"+serve.StopOnEOFFlag,
		"--"+serve.NodesFlag, strconv.Itoa(n.Expect))
	n.cmd.Env, n.cmd.Stdout, n.cmd.Stderr = n.environment(), log, log
	// In its own process group the child does not get the terminal's Ctrl-C, so it is signalled only once.
	n.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	n.cmd.WaitDelay = stopTimeout
	n.cmd.Cancel = func() error {
		// SIGCONT is for a node that the user has paused.
		return errors.Join(n.cmd.Process.Signal(syscall.SIGTERM), n.cmd.Process.Signal(syscall.SIGCONT))
	}
	if _, err := n.cmd.StdinPipe(); err != nil { // n.cmd holds it open until the child ends
		return err
	}
	return n.cmd.Start()
}

// environment passes on the variables that can apply to every node.
func (n *child) environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(config.PerNodeVariables(), name)
	})
	for _, variable := range []string{command.CPUProfileVariable, command.HeapProfileVariable} {
		if path := os.Getenv(variable); path != "" {
			env = append(env, variable+"="+path+"."+n.Name)
		}
	}
	return env
}

// exitReason says why the node ended: its own error if it gave one.
func (n *child) exitReason() string {
	reason, found := strings.CutPrefix(lastLine(n.logPath()), "quorate: ")
	if found && n.cmd.ProcessState.ExitCode() == command.ExitFailure {
		return reason
	}
	return n.cmd.ProcessState.String()
}

// lastLine returns a file's last line, or "" if it cannot be read.
func lastLine(path string) string {
	const longest = 4096
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()    // nothing was written
	_, _ = file.Seek(-longest, io.SeekEnd) // a shorter file is read from its start
	data, _ := io.ReadAll(file)
	text := strings.TrimSpace(string(data))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
