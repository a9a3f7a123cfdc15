package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func serveArgs(port int, more ...string) []string {
	return append([]string{"serve", "--listen", harness.Loopback(port), "--cluster", harness.Loopback(port + 1)}, more...)
}

func waitReady(t *testing.T, p *harness.Process, address string) {
	t.Helper()
	wait.For(t, address+" to be ready", func() bool {
		if !p.Running() {
			t.Fatalf("%s exited: %s", p, p.Stderr())
		}
		return api.Client{Address: address}.Ready(t.Context()) == nil
	})
}

func TestSIGTERMShutsDownCleanly(t *testing.T) {
	node, c := startOne(t)
	c.ok("a\nb\n", "send", "q", "--lines")
	ctx, session := c.session()
	consumer, err := session.NewConsumer(ctx, client.Queue("idle"))
	if err != nil {
		t.Fatal(err)
	}
	silent, err := net.Dial("tcp", node.Address)
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()

	node.Stop()
	if _, err := consumer.Receive(ctx); !errors.Is(err, client.ErrDraining) {
		t.Errorf("the client was told %v, want a goodbye", err)
	}
	if log := node.Log(); !strings.HasSuffix(log, "stopped\n") || strings.Contains(log, "[ERROR]") || strings.Contains(log, "[WARN]") {
		t.Errorf("the log is not clean")
	}
	node.Restart()
	if got := c.ok("", "receive", "q", "--count", "2"); got != "a\nb\n" {
		t.Errorf("after the restart, received %q", got)
	}
}

func TestNodeWaitingForOthersSaysSoAndStops(t *testing.T) {
	t.Parallel()
	node := harness.New(t, harness.Options{}).Nodes[0]
	node.Start()
	wait.For(t, "/healthz", func() bool {
		code, _ := harness.Get(node.Address, api.HealthPath)
		return code == http.StatusOK
	})
	// It is "looking" until it has tried each of the others once.
	wait.For(t, "/readyz to say what the node waits for", func() bool {
		code, reason := harness.Get(node.Address, api.ReadyPath)
		if code != http.StatusServiceUnavailable {
			t.Fatalf("/readyz: %d %s", code, reason)
		}
		return strings.Contains(reason, "waiting")
	})
	wantFailure(t, runner{t, node.Address}.run("", "status"), command.ExitFailure, "node0 is not ready", "waiting")
	wantFailure(t, runner{t, node.Address}.run("", "send", "q", "x", "--timeout", "4s"), command.ExitFailure, "nothing was sent", "waiting")
	node.Stop()
}

func TestPortInUseIsOneLine(t *testing.T) {
	for _, busy := range []struct {
		network string
		offset  int
	}{{"tcp", 0}, {"tcp", 1}, {"udp", 1}} {
		port := harness.ReservePorts(t)
		address := harness.Loopback(port + busy.offset)
		occupy(t, busy.network, address)
		wantFailure(t, harness.Run(t, "", serveArgs(port, "--data", t.TempDir())...), command.ExitFailure, address, "already in use")
	}
}

func TestLockedDataDirectoryIsOneLine(t *testing.T) {
	node, c := startOne(t)
	result := harness.Run(t, "", serveArgs(harness.ReservePorts(t), "--data", node.DataDir)...)
	wantFailure(t, result, command.ExitFailure, node.DataDir, "in use")
	c.ok("", "send", "q", "the owner is unharmed")
}

func TestBadConfigurationIsOneLine(t *testing.T) {
	args := serveArgs(harness.ReservePorts(t), "--data", t.TempDir(), "--config")
	path := writeFile(t, "q.toml", "name = 'a'\nreplicsa = 3\n")
	wantFailure(t, harness.Run(t, "", append(args, path)...), command.ExitFailure, path+`:2: unknown key "replicsa"`)
	wantFailure(t, harness.Run(t, "", append(args, path+".missing")...), command.ExitFailure, path+".missing", "no such file")
}

func TestFlagsOverrideVariablesOverrideTheFile(t *testing.T) {
	port, dir := harness.ReservePorts(t), t.TempDir()
	config := writeFile(t, "q.toml", fmt.Sprintf("name = 'file'\nadvertise = 'file.invalid:1'\npartitions = 2\nlisten = %q\ncluster = %q\n",
		harness.Loopback(port), harness.Loopback(port+1)))
	p := harness.Spawn(t, harness.Command{
		Args: []string{"serve", "--name", "flag"},
		Env:  []string{"QUORATE_CONFIG=" + config, "QUORATE_NAME=variable", "QUORATE_ADVERTISE=variable.invalid:1"},
		Dir:  dir,
	})
	waitReady(t, p, harness.Loopback(port))
	status, err := api.Client{Address: harness.Loopback(port)}.Status(t.Context())
	if err != nil || status.Node != "flag" || status.Nodes[0].Address != "variable.invalid:1" || len(status.Partitions) != 2 {
		t.Errorf("got %+v, %v", status, err)
	}
	if _, err := os.Stat(filepath.Join(dir, "quorate-data")); err != nil {
		t.Errorf("the default data directory: %v", err)
	}
}

func TestClusterSettingsTakeEffect(t *testing.T) {
	t.Parallel()
	const secret = "sixteen or more bytes"
	c := harness.Start(t, harness.Options{Config: fmt.Sprintf("partitions = 4\nreplicas = 1\nlog_level = 'warn'\ncluster_secret = %q", secret)})
	status := c.Nodes[0].Status()
	if len(status.Partitions) != 4 || len(status.Partitions[0].Replicas) != 1 {
		t.Errorf("got %+v", status.Partitions)
	}
	if log := c.Nodes[0].Log(); strings.Contains(log, "[INFO]") || strings.Contains(log, secret) {
		t.Errorf("logged %s", log)
	}

	// Only the secret tells these two newcomers apart.
	newcomer := func(name string, env ...string) *harness.Process {
		args := serveArgs(harness.ReservePorts(t), "--name", name, "--data", t.TempDir(), "--join", c.Nodes[0].ClusterAddress)
		return harness.Spawn(t, harness.Command{Args: args, Env: env})
	}
	outsider := newcomer("outsider")
	wait.For(t, "the node without the secret to be refused", func() bool { return strings.Contains(outsider.Stderr(), "secret") })
	newcomer("insider", "QUORATE_CLUSTER_SECRET="+secret)
	wait.For(t, "the node with the secret to join", func() bool { return len(c.Nodes[0].Status().Nodes) > 3 })
	if nodes := c.Nodes[0].Status().Nodes; len(nodes) != 4 || nodes[0].Name != "insider" {
		t.Errorf("the nodes are %+v", nodes)
	}
}

func dialRaw(t *testing.T, address string, data []byte) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(wait.Timeout))
	if _, err := conn.Write(data); err != nil {
		t.Fatal(err)
	}
	return conn.(*net.TCPConn)
}

func helloPacket(t *testing.T) []byte {
	t.Helper()
	hello := packet.New(packet.Hello).SetInt(packet.JMQProtocolLevel, packet.ProtocolLevel).
		SetBool(packet.JMQHAClient, true).SetBool(packet.JMQReconnectable, true)
	hello.Flags, hello.CID = packet.FlagWantsReply, 1
	data, err := hello.Append(nil)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestHAClientsSetting(t *testing.T) {
	for _, want := range []bool{true, false} {
		c := harness.Start(t, harness.Options{Nodes: 1, Config: fmt.Sprint("ha_clients = ", want)})
		conn := dialRaw(t, c.Nodes[0].Address, helloPacket(t))
		var reply packet.Packet
		if err := packet.NewReader(conn, 1<<20).Read(&reply); err != nil || reply.Status() != packet.StatusOK || reply.Bool(packet.JMQHA) != want {
			t.Errorf("with ha_clients = %v, got %+v, %v", want, reply, err)
		}
	}
}

// sizeOffset is where a packet's header holds its size.
const sizeOffset = 8

func TestBadPacketClosesOnlyItsConnection(t *testing.T) {
	node, c := startOne(t)
	ctx, bystander := c.session()
	hello := helloPacket(t)
	withSize := func(size uint32) []byte {
		data := bytes.Clone(hello)
		binary.BigEndian.PutUint32(data[sizeOffset:], size)
		return data
	}
	for _, test := range []struct {
		name      string
		data      []byte
		truncated bool
	}{
		{name: "garbage", data: []byte("\x00\x01garbage\n")},
		{name: "garbage after the magic", data: append([]byte(packet.Magic), bytes.Repeat([]byte{0xa5}, 200)...)},
		{name: "garbage properties", data: append(bytes.Clone(hello[:packet.HeaderSize]), bytes.Repeat([]byte{0xa5}, len(hello)-packet.HeaderSize)...)},
		{name: "garbage after a good packet", data: append(bytes.Clone(hello), bytes.Repeat([]byte{0xa5}, 200)...)},
		{name: "oversized", data: withSize(math.MaxInt32)},
		{name: "undersized", data: withSize(1)},
		{name: "truncated header", data: hello[:30], truncated: true},
		{name: "truncated properties", data: hello[:len(hello)-1], truncated: true},
	} {
		conn := dialRaw(t, node.Address, test.data)
		if test.truncated {
			_ = conn.CloseWrite()
		}
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("%s: the connection stayed open", test.name)
		}
		remote := "remote=" + conn.LocalAddr().String() + " "
		wait.For(t, "a log line for "+test.name, func() bool { return strings.Contains(node.Log(), remote) })
		if _, err := bystander.Send(ctx, client.Queue("q"), client.NewTextMessage(test.name)); err != nil {
			t.Fatalf("%s broke another connection: %v", test.name, err)
		}
		// The login timeout would close it too, but for the wrong reason.
		if log := node.Log(); strings.Count(log, remote) != 1 || strings.Contains(log, "timeout") {
			t.Fatalf("%s: want one line that names the fault", test.name)
		}
	}
}

func TestProfilesAreWrittenAtShutdown(t *testing.T) {
	port, dir := harness.ReservePorts(t), t.TempDir()
	p := harness.Spawn(t, harness.Command{Args: serveArgs(port), Dir: dir, Env: []string{command.CPUProfileVariable + "=cpu", command.HeapProfileVariable + "=heap"}})
	waitReady(t, p, harness.Loopback(port))
	p.Signal(syscall.SIGINT)
	if result := p.Wait(); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	for _, name := range []string{"cpu", "heap"} {
		if data, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.HasPrefix(data, []byte("\x1f\x8b")) {
			t.Errorf("the %s profile: %d bytes, %v", name, len(data), err)
		}
	}
}
