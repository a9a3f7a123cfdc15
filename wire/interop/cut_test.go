//go:build interop

package interop

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// cutter is a proxy that breaks a connection in place of passing on a packet of one type, in either direction.
type cutter struct {
	address string
	cuts    atomic.Int32
	// late has the packet passed on before the break.
	late atomic.Bool
}

func cutAt(t *testing.T, kind packet.Type, node *harness.Node) *cutter {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	c := &cutter{address: "mqtcp://" + listener.Addr().String()}
	var workers sync.WaitGroup
	t.Cleanup(func() { // after the JVMs, whose end closes the sockets
		listener.Close()
		workers.Wait()
	})
	workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			broker, err := net.Dial("tcp", node.Address)
			if err != nil {
				client.Close()
				continue
			}
			workers.Go(func() { c.pass(client, broker, kind) })
			workers.Go(func() { c.pass(broker, client, kind) })
		}
	})
	return c
}

func (c *cutter) pass(from, to net.Conn, kind packet.Type) {
	defer from.Close()
	defer to.Close()
	in := packet.NewReader(from, packet.MaxSize)
	for p := new(packet.Packet); in.Read(p) == nil; {
		if p.Type == kind && !c.late.Load() {
			c.cuts.Add(1)
			return
		}
		data, err := p.Append(nil)
		if err != nil {
			return
		}
		if _, err := to.Write(data); err != nil || p.Type == kind {
			return
		}
	}
}

func startNode(t *testing.T, p program) *harness.Node {
	t.Helper()
	p.classPath(t) // skips early
	return harness.Start(t, harness.Options{Nodes: 1}).Nodes[0]
}

func TestAutomaticReceiveLosesNothingWhenCut(t *testing.T) {
	t.Parallel()
	node := startNode(t, stock)
	stock.run(t, "Cuts.automaticReceive", node.Address+","+cutAt(t, packet.AcknowledgeReply, node).address)
}

func TestAutomaticReceiveReturnsWhatItsPingReplyConsumed(t *testing.T) {
	t.Parallel()
	node := startNode(t, stock)
	proxy := cutAt(t, packet.PingReply, node)
	proxy.late.Store(true)
	stock.run(t, "Cuts.automaticReceiveAfterPing", node.Address+","+proxy.address)
}

func TestAutomaticListenerRepeatsTwoMessagesWhenCut(t *testing.T) {
	t.Parallel()
	node := startNode(t, stock)
	stock.run(t, "Cuts.automaticListener", node.Address+","+cutAt(t, packet.PingReply, node).address)
}

func TestRecoveredCommitThrowsWhenCut(t *testing.T) {
	t.Parallel()
	node := startNode(t, stock)
	stock.run(t, "Recovery.prepare", node.Address, "a", "b", "c")
	for _, scenario := range []string{"Cuts.recoveredCommit", "Cuts.recoveredCommitWithReconnect"} {
		stock.run(t, scenario, node.Address+","+cutAt(t, packet.CommitTransaction, node).address)
	}
}

// The manager and the whole cluster crash, and then the first commits of the recovery are cut off.
func TestNarayanaRecoversAfterACrash(t *testing.T) {
	t.Parallel()
	managed.classPath(t)
	cluster, log := startCluster(t), t.TempDir()
	managed.run(t, "Narayana.crash", cluster.AddressList(), log)
	cluster.RestartAll()
	node := cluster.Nodes[2]
	proxy := cutAt(t, packet.CommitTransaction, node)
	java := managed.start(t, "Narayana.recover", node.Address+","+proxy.address, log)
	java.await("scanned")
	if proxy.cuts.Load() == 0 {
		t.Fatal("the first scan tried no commit")
	}
	java.answer("go on")
	java.finish()
}
