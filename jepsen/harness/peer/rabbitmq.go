//go:build linux

package peer

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// debianRabbitMQ is the broker's own script. The one that Debian puts on the PATH
// changes to the system's user and directories.
const debianRabbitMQ = "/usr/lib/rabbitmq/bin/rabbitmq-server"

// FindRabbitMQ returns the program that RABBITMQ_SERVER names, or else the installed one.
func FindRabbitMQ() (string, error) {
	if program, err := Find("RABBITMQ_SERVER", debianRabbitMQ); err == nil {
		return program, nil
	}
	return Find("RABBITMQ_SERVER", "rabbitmq-server")
}

// RabbitMQ is what the nodes of a RabbitMQ cluster share.
type RabbitMQ struct {
	t       testing.TB
	program string
	ports   int
	env     []string
}

// NewRabbitMQ starts Erlang's port mapper, and no node.
func NewRabbitMQ(t testing.TB, program string) *RabbitMQ {
	t.Helper()
	ports, home := harness.ReservePorts(t), t.TempDir()
	path := filepath.Dir(program) + string(os.PathListSeparator) + os.Getenv("PATH") // Erlang may lie beside it
	r := &RabbitMQ{t: t, program: program, ports: ports, env: []string{
		"PATH=" + path, "HOME=" + home, "RABBITMQ_SCHEDULER_BIND_TYPE=u",
		"RUNNING_UNDER_SYSTEMD=true", // its script then becomes the broker, which dies with the test
		"ERL_EPMD_ADDRESS=127.0.0.1", fmt.Sprint("ERL_EPMD_PORT=", ports+2),
		// ERL_FLAGS also reaches the short-lived Erlang nodes that RabbitMQ starts to find its peers.
		"ERL_FLAGS=-kernel inet_dist_use_interface {127,0,0,1}",
	}}
	// The nodes would race to write it.
	harness.Check(t, os.WriteFile(filepath.Join(home, ".erlang.cookie"), []byte(rand.Text()), 0o400))
	// An epmd that Erlang started would outlive the test.
	Spawn(t, home, r.env, "env", "epmd")
	wait.For(t, "epmd to listen", func() bool {
		conn, err := net.Dial("tcp", harness.Loopback(ports+2))
		return err == nil && conn.Close() == nil
	})
	return r
}

// Address is free for the clients of a node.
func (r *RabbitMQ) Address(node int) string { return harness.Loopback(r.ports + 10*node) }

// Start runs the node rabbitN@localhost with its data in dir. The configuration must name its listeners.
func (r *RabbitMQ) Start(node int, dir, config string, plugins ...string) *harness.Process {
	r.t.Helper()
	in := func(name string) string { return filepath.Join(dir, name) }
	harness.Check(r.t, os.WriteFile(in("rabbitmq.conf"), []byte("distribution.listener.interface = 127.0.0.1\n"+config), 0o600))
	harness.Check(r.t, os.WriteFile(in("plugins"), []byte("["+strings.Join(plugins, ",")+"].\n"), 0o600))
	return Spawn(r.t, dir, slices.Concat(r.env, []string{
		fmt.Sprintf("RABBITMQ_NODENAME=rabbit%d@localhost", node), "RABBITMQ_DIST_PORT=" + strconv.Itoa(r.ports+10*node+1),
		"RABBITMQ_CONFIG_FILE=" + in("rabbitmq.conf"), "RABBITMQ_CONF_ENV_FILE=" + in("no-env.conf"), "RABBITMQ_ENABLED_PLUGINS_FILE=" + in("plugins"),
		"RABBITMQ_MNESIA_BASE=" + in("data"), "RABBITMQ_LOG_BASE=" + dir, "RABBITMQ_LOGS=-", "RABBITMQ_PID_FILE=" + in("pid"),
	}), r.program)
}
