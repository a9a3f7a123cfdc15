//go:build interop && linux

package bridges

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/peer"
	"github.com/quoratemq/quorate/jepsen/harness/toolchain"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

const (
	openMQVersion = "6.5.1"
	// rabbitMessageSize is the limit that RabbitMQ is given, since its default is above ours.
	rabbitMessageSize = 2 << 20
)

// quickStart suits a JVM that lives for seconds.
var quickStart = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"}

func TestMain(m *testing.M) { harness.Main(m) }

// broker is another product's process, which keeps its data and its ports across kills.
type broker struct {
	t *testing.T
	// stomp is where it speaks STOMP, and native where the test's own application connects.
	stomp, native string
	launch        func() *harness.Process
	ready         string // what it prints once it takes clients
	// retriesIncomplete means that a bridge connects again after a message that did not arrive whole.
	retriesIncomplete bool
	process           *harness.Process
}

func (b *broker) start() *broker {
	b.t.Helper()
	b.process = b.launch()
	wait.For(b.t, "the broker to be ready", func() bool {
		if !strings.Contains(b.process.Output(), b.ready) {
			return false
		}
		conn, err := net.Dial("tcp", b.stomp)
		return err == nil && conn.Close() == nil
	})
	return b
}

func (b *broker) kill() { b.process.Kill() }

func startOpenMQ(t *testing.T) *broker {
	toolchain.Require(t, toolchain.FindJDK())
	home, err := toolchain.OpenMQHome(openMQVersion)
	toolchain.Require(t, err)
	port, dir := harness.ReservePorts(t), t.TempDir()
	passwords := filepath.Join(dir, "passwords")
	harness.Check(t, os.WriteFile(passwords, []byte("imq.bridge.admin.password=admin\n"), 0o600))
	args := append(peer.OpenMQArguments(home, dir, port),
		"-Dimq.jms.tcp.port="+strconv.Itoa(port+1), "-passfile", passwords,
		"-Dimq.bridge.enabled=true", "-Dimq.bridge.activelist=stomp", "-Dimq.bridge.admin.user=admin",
		"-Dimq.bridge.stomp.hostname=127.0.0.1", "-Dimq.bridge.stomp.tcp.port="+strconv.Itoa(port+2))
	b := &broker{t: t, native: harness.Loopback(port + 1), stomp: harness.Loopback(port + 2), ready: peer.OpenMQReady}
	b.launch = func() *harness.Process { return spawnJava(t, dir, args...) }
	return b.start()
}

func spawnJava(t *testing.T, dir string, args ...string) *harness.Process {
	return peer.Spawn(t, dir, []string{"JDK_JAVA_OPTIONS=" + strings.Join(quickStart, " ")}, "java", args...)
}

// startEmbedded runs the broker whose launcher and POM are in a folder.
func startEmbedded(t *testing.T, folder string) *broker {
	toolchain.Require(t, toolchain.FindJDK())
	classPath, err := toolchain.Dependencies(folder, filepath.Join(folder, "pom.xml"))
	toolchain.Require(t, err)
	for _, sources := range []string{"driver", folder} {
		classPath, err = toolchain.Compile(sources, classPath)
		toolchain.Require(t, err)
	}
	port, dir := harness.ReservePorts(t), t.TempDir()
	b := &broker{t: t, stomp: harness.Loopback(port), native: harness.Loopback(port + 1), ready: "the broker is ready"}
	b.launch = func() *harness.Process {
		return spawnJava(t, dir, "-Xmx512m", "-Djava.io.tmpdir="+dir, "-cp", classPath, "Launcher", b.stomp, strconv.Itoa(port+1))
	}
	return b.start()
}

func startRabbitMQ(t *testing.T) *broker {
	program, err := peer.FindRabbitMQ()
	if err != nil {
		toolchain.Require(t, fmt.Errorf("RabbitMQ is %w: %w", toolchain.ErrUnavailable, err))
	}
	rabbit, dir := peer.NewRabbitMQ(t, program), t.TempDir()
	b := &broker{t: t, stomp: rabbit.Address(0), native: rabbit.Address(0), ready: "Server startup complete"}
	definitions, err := filepath.Abs("rabbitmq/definitions.json")
	harness.Check(t, err)
	config := fmt.Sprintf("listeners.tcp = none\nstomp.listeners.tcp.1 = %s\nmax_message_size = %d\nload_definitions = %s\n", b.stomp, rabbitMessageSize, definitions)
	b.launch = func() *harness.Process { return rabbit.Start(0, dir, config, "rabbitmq_stomp") }
	return b.start()
}
