package dev

import (
	"fmt"
	"io"
	"net"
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

	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
}

func nodeName(i int) string { return "node" + strconv.Itoa(i) }

func newChild(dir string, i, port int) *child {
	loopback := func(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
	return &child{Name: nodeName(i), Data: nodeName(i), Listen: loopback(port), Cluster: loopback(port + 1), dir: dir}
}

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

// start runs the node, and sends it on exits when it has ended.
func (n *child) start(exits chan<- *child) error {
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

	cmd := exec.Command(self, "serve", "--config", n.configPath(), "--"+serve.StopOnEOFFlag)
	cmd.Env, cmd.Stdout, cmd.Stderr = n.environment(), log, log
	// In its own group, Ctrl-C reaches the child once, through stopAll.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil { // cmd holds it open until the child ends
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	n.cmd, n.exited = cmd, make(chan struct{})
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		close(n.exited)
		exits <- n
	}()
	return nil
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
	if n.cmd.ProcessState.ExitCode() == command.ExitFailure {
		if reason, found := strings.CutPrefix(lastLine(n.logPath()), "quorate: "); found {
			return reason
		}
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

// stopAll stops the nodes that were started. Signalling fails only for
// one that has already ended.
func stopAll(nodes []*child) {
	started := slices.DeleteFunc(slices.Clone(nodes), func(n *child) bool { return n.cmd == nil })
	for _, node := range started {
		_ = node.cmd.Process.Signal(syscall.SIGTERM)
		_ = node.cmd.Process.Signal(syscall.SIGCONT) // the user may have paused it
	}
	deadline := time.Now().Add(stopTimeout)
	for _, node := range started {
		select {
		case <-node.exited:
		case <-time.After(time.Until(deadline)):
			_ = node.cmd.Process.Kill()
			<-node.exited
		}
	}
}
