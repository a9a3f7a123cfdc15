package storage

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/storage/vfs"
)

// rangeFSM is a state machine that keeps bytes 10 to 30 of every command.
type rangeFSM struct {
	mu      sync.Mutex
	indexes kept
}

type kept []byte

func (k *rangeFSM) Apply(l *raft.Log) any {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.indexes = append(k.indexes, byte(l.Index))
	return nil
}

func (k *rangeFSM) state() kept {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.indexes)
}

func (k *rangeFSM) Snapshot() (raft.FSMSnapshot, error) { return k.state(), nil }

func (k *rangeFSM) Restore(r io.ReadCloser) error {
	state, err := SnapshotState(r)
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.indexes, err = io.ReadAll(state)
	return err
}

func (k kept) refs() (refs []Ref) {
	for _, index := range k {
		refs = append(refs, Ref{uint64(index), 10, 20})
	}
	return refs
}

func (k kept) Persist(sink raft.SnapshotSink) error {
	return WriteSnapshot(sink, k.refs(), writing(string(k)))
}

func (kept) Release() {}

func TestRaftInstallsASnapshotOnAFollowerThatHasItsBodies(t *testing.T) {
	const commands = 60
	start := func(id string, disk vfs.FS) (*raft.Raft, *raft.InmemTransport, *Replica, *rangeFSM) {
		r, err := OpenReplica(testDir, Options{FS: disk, SegmentBytes: 32 << 10})
		must(t, err)
		config := raft.DefaultConfig()
		config.LocalID, config.Logger, config.TrailingLogs = raft.ServerID(id), hclog.NewNullLogger(), 2
		config.HeartbeatTimeout, config.LeaderLeaseTimeout = 20*time.Millisecond, 20*time.Millisecond
		_, transport := raft.NewInmemTransportWithTimeout(raft.ServerAddress(id), time.Minute)
		fsm := &rangeFSM{}
		node, err := raft.NewRaft(config, fsm, r.Log, r.Stable, r.Snapshots, transport)
		must(t, err)
		t.Cleanup(func() { must(t, errors.Join(node.Shutdown().Error(), r.Close())) })
		return node, transport, r, fsm
	}
	disk := vfs.NewMem()
	_, followerTransport, follower, followerState := start("b", disk)
	leader, transport, leaderStorage, _ := start("a", vfs.NewMem())
	must(t, leader.BootstrapCluster(raft.Configuration{Servers: testServers.Servers[:1]}).Error())
	wait.For(t, "an election", func() bool { return leader.State() == raft.Leader })
	must(t, leader.Barrier(0).Error())
	for range commands {
		must(t, leader.Apply(entry(leader.LastIndex()+1, 1, 500).Data, 0).Error())
	}
	must(t, errors.Join(leader.Snapshot().Error(), leaderStorage.Reclaim()))

	_, opened, err := leaderStorage.Snapshots.Open(leaderStorage.store.view.Load().snapshot.meta.ID)
	must(t, err)
	var bodies bytes.Buffer
	must(t, errors.Join(opened.(*snapshotReader).WriteBodies(&bodies, 0), opened.Close()))
	must(t, follower.Snapshots.ReceiveBodies(leader.LastIndex(), &bodies))
	transport.Connect("b", followerTransport)
	must(t, leader.AddNonvoter("b", "b", 0, 0).Error())
	wait.For(t, "the install", func() bool { return len(followerState.state()) == commands })

	_, _, restarted, state := start("b", disk.Crash(nil))
	refs := state.state().refs()
	if len(refs) != commands {
		t.Fatalf("%d commands survived the power cut", len(refs))
	}
	for _, ref := range refs {
		wantBody(t, restarted, ref, 1)
	}
}
