package storage

import (
	"errors"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/storage/vfs"
)

// dyingStable stands for a process that dies between the two writes of a vote.
type dyingStable struct{ raft.StableStore }

func (dyingStable) Set(_, _ []byte) error { return errors.New("power cut") }

// asksVote starts a voter whose log ends at entry 10 and reports whether it votes for the candidate.
func asksVote(t *testing.T, stable raft.StableStore, candidate string, term, lastIndex uint64) bool {
	log := raft.NewInmemStore()
	for index := uint64(1); index <= 10; index++ {
		must(t, log.StoreLog(&raft.Log{Index: index, Term: 1}))
	}
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = "voter", hclog.NewNullLogger()
	_, voter := raft.NewInmemTransport("voter")
	_, caller := raft.NewInmemTransportWithTimeout(raft.ServerAddress(candidate), time.Minute)
	caller.Connect("voter", voter)
	node, err := raft.NewRaft(config, &raft.MockFSM{}, log, stable, raft.NewInmemSnapshotStore(), voter)
	must(t, err)
	var reply raft.RequestVoteResponse
	err = caller.RequestVote("voter", "voter", &raft.RequestVoteRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, Addr: []byte(candidate), ID: []byte(candidate)},
		Term:      term, LastLogIndex: lastIndex, LastLogTerm: 1,
	}, &reply)
	must(t, errors.Join(err, node.Shutdown().Error()))
	return reply.Granted
}

func TestCrashInsideAVoteElectsNoStaleCandidate(t *testing.T) {
	electsStale := func(open func() (raft.StableStore, io.Closer)) bool {
		stable, closer := open()
		if !asksVote(t, stable, "old", 2, 10) {
			t.Fatal("a sound candidate was refused")
		}
		asksVote(t, dyingStable{stable}, "new", 3, 10)
		must(t, closer.Close())
		stable, closer = open()
		defer func() { must(t, closer.Close()) }()
		return asksVote(t, stable, "old", 3, 1) // its log is too short to deserve a vote
	}
	dir := t.TempDir()
	if !electsStale(func() (raft.StableStore, io.Closer) {
		db, err := newBolt(filepath.Join(dir, "plain.db"), false)
		must(t, err)
		return db, db
	}) {
		t.Error("the plain store no longer shows the defect")
	}
	if electsStale(func() (raft.StableStore, io.Closer) {
		r, err := OpenReplica(dir, Options{})
		must(t, err)
		return r.Stable, r
	}) {
		t.Error("a stale candidate got the vote")
	}
}

func TestStableWritesOnlyChanges(t *testing.T) {
	disk := vfs.NewMem()
	stable, key := openSmall(t, disk).Stable, []byte("CurrentTerm")
	if term, err := stable.GetUint64(key); term != 0 || err != nil {
		t.Errorf("a missing key gave %d, %v", term, err)
	}
	must(t, stable.SetUint64(key, 4))
	disk.SetHook(func(vfs.Op, string) error { return errors.New("bad disk") })
	must(t, stable.SetUint64(key, 4))
	wantError(t, stable.SetUint64(key, 5), ErrFailed)
	if term, _ := stable.GetUint64(key); term != 4 {
		t.Errorf("term is %d after a failed write", term)
	}
}
