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
	mintCoins    = 60
	mintAccounts = 3
)

// mint keeps three kinds of work going across partitions. Coins go round the
// accounts in transactions. Batons go round by a send and then an
// acknowledgement. Numbered sparks expire into the dead message queue.
type mint struct {
	t         *testing.T
	transfers atomic.Int64
	sparks    atomic.Int64 // confirmed
	stop      func()
}

func mintQueue(kind string, i int) client.Destination {
	return client.Queue(fmt.Sprintf("%s_%d", kind, i%mintAccounts))
}

func mintSession(t *testing.T, addresses string, mode client.AckMode) *client.Session {
	t.Helper()
	conn, err := client.Dial(patiently(t), addresses, client.WithConsumerFlowLimit(4), client.WithReconnect(false), client.WithCloseTimeout(time.Second))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(patiently(t), mode)
	if err != nil {
		t.Fatal(err)
	}
	return session
}

func startMint(t *testing.T, node *harness.Node) *mint {
	t.Helper()
	m, plain := &mint{t: t}, mintSession(t, node.Address, client.ClientAck)
	for _, kind := range []string{"coins", "batons"} {
		for i := range mintCoins {
			if _, err := plain.Send(patiently(t), mintQueue(kind, i), client.NewTextMessage(strconv.Itoa(i))); err != nil {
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
	if len(homes) != mintAccounts {
		t.Fatalf("the accounts share partitions: %v", homes)
	}

	ctx, cancel := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	m.stop = func() { cancel(); workers.Wait() }
	t.Cleanup(m.stop)
	for i := range 2 * mintAccounts {
		m.relay(ctx, &workers, mintSession(t, node.Address, client.Transacted), "coins", i)
	}
	for i := range mintAccounts {
		m.relay(ctx, &workers, mintSession(t, node.Address, client.ClientAck), "batons", i)
	}
	workers.Go(func() {
		for ctx.Err() == nil && spark(ctx, plain, strconv.FormatInt(m.sparks.Load(), 10)) == nil {
			m.sparks.Add(1)
		}
	})
	return m
}

func spark(ctx context.Context, session *client.Session, body string) error {
	_, err := session.Send(ctx, client.Queue("sparks"), client.NewTextMessage(body), client.WithTTL(time.Millisecond))
	return err
}

// relay passes messages on to the next account until ctx ends or the node dies.
func (m *mint) relay(ctx context.Context, workers *sync.WaitGroup, session *client.Session, kind string, i int) {
	consumer, err := session.NewConsumer(ctx, mintQueue(kind, i))
	if err != nil {
		m.t.Fatal(err)
	}
	workers.Go(func() {
		for {
			got, err := consumer.Receive(ctx)
			if err == nil {
				body, _ := got.Text()
				_, err = session.Send(ctx, mintQueue(kind, i+1), client.NewTextMessage(body))
			}
			if err == nil && kind == "batons" {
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

func (m *mint) awaitProgress() {
	m.t.Helper()
	transfers, sparks := m.transfers.Load(), m.sparks.Load()
	wait.For(m.t, "more transfers and sparks", func() bool { return m.transfers.Load() > transfers+30 && m.sparks.Load() > sparks+3 })
}

func browsed(t *testing.T, session *client.Session, queue client.Destination) (bodies []string) {
	t.Helper()
	browser, err := session.NewBrowser(patiently(t), queue, "")
	if err != nil {
		t.Fatal(err)
	}
	for m, err := range browser.Messages(patiently(t)) {
		if err != nil {
			t.Fatal(err)
		}
		body, _ := m.Text()
		bodies = append(bodies, body)
	}
	return bodies
}

// auditMint checks a cluster that was made of a mint's, after sparks of them had been confirmed.
func auditMint(t *testing.T, node *harness.Node, sparks int64) {
	t.Helper()
	session := mintSession(t, node.Address, client.ClientAck)
	for _, kind := range []string{"coins", "batons"} {
		copies := map[string]int{}
		for i := range mintAccounts {
			for _, body := range browsed(t, session, mintQueue(kind, i)) {
				copies[body]++
			}
		}
		for i := range mintCoins {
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
	if err := spark(patiently(t), session, last); err != nil {
		t.Fatal(err)
	}
	var dead []string
	wait.For(t, "the last spark to be dead-lettered", func() bool {
		if slices.ContainsFunc(node.Status().Queues, func(q api.Queue) bool { return q.Name == "mq.sys.dmq" }) {
			dead = browsed(t, session, client.Queue("mq.sys.dmq"))
		}
		return slices.Contains(dead, last)
	})
	dead = slices.DeleteFunc(dead, func(body string) bool { return strings.HasPrefix(body, "last") })
	for i, body := range dead {
		if body != strconv.Itoa(i) {
			t.Fatalf("dead letter %d is spark %s", i, body)
		}
	}
	if int64(len(dead)) < sparks {
		t.Errorf("%d dead letters of %d confirmed sparks", len(dead), sparks)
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
	m, dir := startMint(t, old.Nodes[0]), t.TempDir()
	var sparks [backups]int64
	for i := range backups {
		m.awaitProgress()
		sparks[i] = m.sparks.Load()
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
			auditMint(t, first, sparks[i])
			if i == backups-1 {
				outliveFirst(t, c)
				auditMint(t, c.Nodes[1], sparks[i])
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
	m := startMint(t, survivor)
	m.awaitProgress()
	sparks := m.sparks.Load()
	c.KillAll()
	m.stop()
	if err := os.RemoveAll(wiped.DataDir); err != nil {
		t.Fatal(err)
	}

	t.Log(mustRun(t, "yes\n", "recover", "--data", survivor.DataDir))
	straggler.Start()
	survivor.Start()
	survivor.WaitReady()
	auditMint(t, survivor, sparks)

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
	auditMint(t, wiped, sparks)
}
