//go:build linux

package peers

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/peer"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/storage"
)

const (
	// ceilingVariable makes the test binary a node of the bare Raft group.
	ceilingVariable = "BARE_RAFT_NODE"
	ceilingFormat   = "%d %d %d" // first port, node, nanoseconds to run

	entryMessages   = 512
	entriesInFlight = 8
	rateFile        = "rate"
)

// measureCeiling returns the 1 KiB messages a second that three processes of
// plain hashicorp/raft commit to our log, in full entries and with no clients.
func measureCeiling(b *testing.B, duration time.Duration) float64 {
	scope := &scope{TB: b}
	defer scope.end()
	self, err := os.Executable()
	harness.Check(b, err)
	dir, err := os.MkdirTemp("", "bare-raft")
	harness.Check(b, err)
	scope.Cleanup(func() { harness.Check(b, os.RemoveAll(dir)) })
	base := harness.ReservePorts(scope)
	for i := range nodes {
		peer.Spawn(scope, dir, []string{ceilingVariable + "=" + fmt.Sprintf(ceilingFormat, base, i, duration)}, self)
	}
	var rate float64
	wait.For(b, "the bare Raft group's result", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, rateFile)) // not there until the end
		rate, err = strconv.ParseFloat(string(text), 64)
		return err == nil
	})
	return rate
}

// scope runs its clean-ups when it ends, rather than when the benchmark does.
type scope struct {
	testing.TB
	cleanups []func()
}

func (s *scope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *scope) end() {
	for i := len(s.cleanups) - 1; i >= 0; i-- {
		s.cleanups[i]()
	}
}

// runBareNode returns only on failure. The node that is elected proposes, and writes the rate.
func runBareNode(role string) error {
	var (
		base, index int
		duration    time.Duration
	)
	if _, err := fmt.Sscanf(role, ceilingFormat, &base, &index, &duration); err != nil {
		return err
	}
	var members raft.Configuration
	for i := range nodes {
		address := harness.Loopback(base + 10*i)
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(address), Address: raft.ServerAddress(address)})
	}
	replica, err := storage.OpenReplica(strconv.Itoa(index), storage.Options{})
	if err != nil {
		return err
	}
	transport, err := raft.NewTCPTransport(string(members.Servers[index].Address), nil, 2, 10*time.Second, io.Discard)
	if err != nil {
		return err
	}
	config, snapshots := raft.DefaultConfig(), raft.NewDiscardSnapshotStore()
	config.LocalID, config.Logger, config.BatchApplyCh = members.Servers[index].ID, hclog.NewNullLogger(), true
	if err := raft.BootstrapCluster(config, replica.Log, replica.Stable, snapshots, transport, members); err != nil {
		return err
	}
	group, err := raft.NewRaft(config, idleMachine{}, replica.Log, replica.Stable, snapshots, transport)
	if err != nil {
		return err
	}
	for leads := range group.LeaderCh() {
		if !leads {
			continue
		}
		rate, err := saturate(group, duration)
		if err == nil {
			err = os.WriteFile(rateFile, strconv.AppendFloat(nil, rate, 'f', 0, 64), 0o600)
		}
		if err != nil {
			return err
		}
	}
	return errors.New("raft stopped")
}

func saturate(group *raft.Raft, duration time.Duration) (rate float64, err error) {
	entry := make([]byte, entryMessages<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(entry) // never fails
	var flight []raft.ApplyFuture
	start, entries := time.Now(), 0
	for {
		for len(flight) < entriesInFlight && time.Since(start) < duration {
			flight = append(flight, group.Apply(entry, 0))
		}
		if len(flight) == 0 {
			return float64(entries*entryMessages) / time.Since(start).Seconds(), nil
		}
		if err := flight[0].Error(); err != nil {
			return 0, err
		}
		flight, entries = flight[1:], entries+1
	}
}

// idleMachine does nothing with what is committed. A run ends before a snapshot is due.
type idleMachine struct{ raft.FSM }

func (idleMachine) Apply(*raft.Log) any { return nil }
