package jepsen

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

const (
	loadCoins    = 60
	loadAccounts = 3
)

// mixedLoad keeps three kinds of work going across partitions. "coins" move from queue to queue in transactions.
// "tokens" move by a send and then an acknowledgement. Numbered messages expire into the dead message queue.
type mixedLoad struct {
	t         *testing.T
	transfers atomic.Int64
	expiring  atomic.Int64 // confirmed
	stop      func()
}

func loadQueue(kind string, i int) client.Destination {
	return client.Queue(fmt.Sprintf("%s_%d", kind, i%loadAccounts))
}

func loadSession(t *testing.T, addresses string, mode client.AckMode) *client.Session {
	t.Helper()
	conn, err := client.Dial(wait.Context(t), addresses, client.WithConsumerFlowLimit(4), client.WithReconnect(false), client.WithCloseTimeout(time.Second))
	harness.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(wait.Context(t), mode)
	harness.Check(t, err)
	return session
}

func startMixedLoad(t *testing.T, node *harness.Node) *mixedLoad {
	t.Helper()
	m, plain := &mixedLoad{t: t}, loadSession(t, node.Address, client.ClientAck)
	for _, kind := range []string{"coins", "tokens"} {
		for i := range loadCoins {
			if _, err := plain.Send(wait.Context(t), loadQueue(kind, i), client.NewTextMessage(strconv.Itoa(i))); err != nil {
				t.Fatal(err)
			}
		}
	}
	homes := map[uint32]bool{}
	for _, q := range node.Status().Queues {
		if strings.HasPrefix(q.Name, "coins") {
			homes[q.Partition] = true
		}
	}
	if len(homes) != loadAccounts {
		t.Fatalf("the accounts share partitions: %v", homes)
	}

	ctx, cancel := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	m.stop = func() { cancel(); workers.Wait() }
	t.Cleanup(m.stop)
	for i := range 2 * loadAccounts {
		m.relay(ctx, &workers, loadSession(t, node.Address, client.Transacted), "coins", i)
	}
	for i := range loadAccounts {
		m.relay(ctx, &workers, loadSession(t, node.Address, client.ClientAck), "tokens", i)
	}
	workers.Go(func() {
		for ctx.Err() == nil && sendExpiring(ctx, plain, strconv.FormatInt(m.expiring.Load(), 10)) == nil {
			m.expiring.Add(1)
		}
	})
	return m
}

func sendExpiring(ctx context.Context, session *client.Session, body string) error {
	_, err := session.Send(ctx, client.Queue("expiring"), client.NewTextMessage(body), client.WithTTL(time.Millisecond))
	return err
}

// relay passes messages on to the next account until ctx ends or the node dies.
func (m *mixedLoad) relay(ctx context.Context, workers *sync.WaitGroup, session *client.Session, kind string, i int) {
	consumer, err := session.NewConsumer(ctx, loadQueue(kind, i))
	harness.Check(m.t, err)
	workers.Go(func() {
		for {
			got, err := consumer.Receive(ctx)
			if err == nil {
				body, _ := got.Text()
				_, err = session.Send(ctx, loadQueue(kind, i+1), client.NewTextMessage(body))
			}
			if err == nil && kind == "tokens" {
				err = got.Ack(ctx)
			} else if err == nil {
				err = session.Commit(ctx)
				m.transfers.Add(1)
			}
			if errors.Is(err, client.ErrRolledBack) {
				err = session.Rollback(ctx)
			}
			if err != nil {
				return
			}
		}
	})
}

func (m *mixedLoad) awaitProgress() {
	m.t.Helper()
	transfers, expiring := m.transfers.Load(), m.expiring.Load()
	wait.For(m.t, "more transfers and expiring messages", func() bool { return m.transfers.Load() > transfers+30 && m.expiring.Load() > expiring+3 })
}

func browsed(t *testing.T, session *client.Session, queue client.Destination) (bodies []string) {
	t.Helper()
	browser, err := session.NewBrowser(wait.Context(t), queue, "")
	harness.Check(t, err)
	for m, err := range browser.Messages(wait.Context(t)) {
		harness.Check(t, err)
		body, _ := m.Text()
		bodies = append(bodies, body)
	}
	return bodies
}

// checkRestored checks a cluster that was restored from a mixedLoad's, after the given number of expiring messages had
// been confirmed.
func checkRestored(t *testing.T, node *harness.Node, expiring int64) {
	t.Helper()
	session := loadSession(t, node.Address, client.ClientAck)
	for _, kind := range []string{"coins", "tokens"} {
		copies := map[string]int{}
		for i := range loadAccounts {
			for _, body := range browsed(t, session, loadQueue(kind, i)) {
				copies[body]++
			}
		}
		for i := range loadCoins {
			if n := copies[strconv.Itoa(i)]; n == 0 || n > 1 && kind == "coins" {
				t.Errorf("%s: there are %d of number %d", kind, n, i)
			}
		}
	}
	for _, q := range node.Status().Queues {
		if q.Counts != nil && q.Counts.InProcess > 0 {
			t.Errorf("%s is left with %+v", q.Name, q.Counts)
		}
	}

	last := "last " + time.Now().String()
	if err := sendExpiring(wait.Context(t), session, last); err != nil {
		t.Fatal(err)
	}
	var dead []string
	wait.For(t, "the last message to be dead-lettered", func() bool {
		if slices.ContainsFunc(node.Status().Queues, func(q api.Queue) bool { return q.Name == "mq.sys.dmq" }) {
			dead = browsed(t, session, client.Queue("mq.sys.dmq"))
		}
		return slices.Contains(dead, last)
	})
	dead = slices.DeleteFunc(dead, func(body string) bool { return strings.HasPrefix(body, "last") })
	for i, body := range dead {
		if body != strconv.Itoa(i) {
			t.Fatalf("dead letter %d is message %s", i, body)
		}
	}
	if int64(len(dead)) < expiring {
		t.Errorf("%d dead letters of %d confirmed messages", len(dead), expiring)
	}
}

func mustRun(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	result := harness.Run(t, stdin, args...)
	if result.Code != 0 {
		t.Fatalf("%q exited with %d: %s", args, result.Code, result.Stderr)
	}
	return result.Stdout
}

// outliveFirst starts the other nodes, waits until they have everything, and kills the first.
func outliveFirst(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, node := range c.Nodes[1:] {
		node.Start()
	}
	wait.For(t, "three replicas of every group", func() bool {
		s := c.Nodes[0].Status()
		return s.Controller.Settled && !slices.ContainsFunc(append(s.Partitions, s.Metadata), func(p api.Partition) bool { return len(p.Replicas) < 3 })
	})
	c.WaitReady()
	c.Nodes[0].Kill()
}

func TestBackupUnderLoadRestoresWhole(t *testing.T) {
	const backups = 4
	old := harness.Start(t, harness.Options{})
	m, dir := startMixedLoad(t, old.Nodes[0]), t.TempDir()
	var expiring [backups]int64
	for i := range backups {
		m.awaitProgress()
		expiring[i] = m.expiring.Load()
		t.Log(mustRun(t, "", "backup", filepath.Join(dir, strconv.Itoa(i)), "--address", old.Nodes[i%3].Address))
	}
	m.awaitProgress()
	m.stop()
	oldID := old.Nodes[0].Status().ClusterID
	old.KillAll()

	for i := range backups {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			c := harness.New(t, harness.Options{})
			first := c.Nodes[0]
			mustRun(t, "", "restore", filepath.Join(dir, strconv.Itoa(i)), "--data", first.DataDir)
			first.Start()
			first.WaitReady()
			if first.Status().ClusterID == oldID {
				t.Error("the restored cluster has the old one's ID")
			}
			checkRestored(t, first, expiring[i])
			if i == backups-1 {
				outliveFirst(t, c)
				checkRestored(t, c.Nodes[1], expiring[i])
			}
		})
	}
}

func TestRecoverAfterTwoOfThreeAreLost(t *testing.T) {
	c := harness.Start(t, harness.Options{})
	survivor, wiped, straggler := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	oldID, stragglerID := survivor.Status().ClusterID, straggler.ID()
	// With one node down, the survivor is part of every majority, so nothing confirmed may be lost.
	straggler.Stop()
	m := startMixedLoad(t, survivor)
	m.awaitProgress()
	expiring := m.expiring.Load()
	c.KillAll()
	m.stop()
	if err := os.RemoveAll(wiped.DataDir); err != nil {
		t.Fatal(err)
	}

	t.Log(mustRun(t, "yes\n", "recover", "--data", survivor.DataDir))
	straggler.Start()
	survivor.Start()
	survivor.WaitReady()
	checkRestored(t, survivor, expiring)

	wait.For(t, "the old member to be turned away", func() bool { return strings.Contains(survivor.Log(), "belong to different clusters") })
	status := survivor.Status()
	if status.ClusterID == oldID || straggler.Ready() || slices.ContainsFunc(status.Nodes, func(n api.Node) bool { return n.ID == stragglerID }) {
		t.Errorf("the old member has mixed with the new cluster: %+v", status)
	}
	straggler.Kill()
	if err := os.RemoveAll(straggler.DataDir); err != nil {
		t.Fatal(err)
	}
	outliveFirst(t, c)
	checkRestored(t, wiped, expiring)
}
