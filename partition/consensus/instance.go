package consensus

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
)

// instance is one raft.Raft, from NewRaft to Shutdown. A group replaces it when raft's cached view of the log
// has gone wrong; see receiveSnapshot.
type instance struct {
	group     *Group
	ctx       context.Context // once it ends, nothing is sent or applied
	stop      context.CancelFunc
	workers   sync.WaitGroup
	logger    hclog.Logger
	raft      *raft.Raft
	log       *guardedLog
	machine   *applier
	transport *transport

	heartbeats   chan raft.RPC // already answered; raft gets them to reset its election timer
	appending    ctxMutex      // held while raft handles an append or a snapshot
	snapshotting ctxMutex      // held while a snapshot is taken or installed
	reloading    sync.Mutex

	voting     ctxMutex      // held while raft handles a vote
	votedIn    atomic.Uint64 // the last term in which we voted for another
	refusedIn  atomic.Uint64 // the last term in which we turned a candidate down
	refused    watch.Signal
	leaderLost chan leaderTerm // this leader's connection has ended
	contact    *leaderContact

	deposedIn   atomic.Uint64 // the last term in which a peer refused our heartbeat
	leaseLapsed time.Time     // when extendLease last waited in vain; only raft's main loop uses it
}

func (g *Group) startInstance() (*instance, error) {
	in := &instance{
		group:        g,
		heartbeats:   make(chan raft.RPC, 1),
		appending:    newCtxMutex(),
		snapshotting: newCtxMutex(),
		voting:       newCtxMutex(),
		leaderLost:   make(chan leaderTerm, 1),
		contact:      newLeaderContact(g.timers.election),
	}
	in.ctx, in.stop = context.WithCancel(g.ctx)
	in.logger = quietLogger{Logger: g.config.Logger, ctx: in.ctx, last: new(sync.Map), peerOverdue: in.extendLease}
	in.log = &guardedLog{LogStore: g.config.Stores.Log, group: g}
	in.machine = &applier{instance: in}
	in.transport = &transport{
		instance: in, self: g.config.Self, requests: make(chan raft.RPC), peers: map[string]*peer{},
		outgoing: g.config.Memory.Holder(memory.Proposals),
	}

	err := in.startRaft()
	if cause := g.Err(); cause != nil {
		err = cause
	}
	if err != nil {
		in.shutDown()
		return nil, fmt.Errorf("start replica: %w", err)
	}
	// An observer's filter runs on raft's main loop, so a Term ends before raft takes its next step. An observer's
	// channel would report the change too late.
	in.raft.RegisterObserver(raft.NewObserver(nil, false, in.observe))
	in.workers.Go(in.forwardHeartbeats)
	in.workers.Go(in.watchLeader)
	in.workers.Go(in.watchHeartbeats)
	g.instance.Store(in)
	g.refresh()
	g.changed.Notify()
	return in, nil
}

func (in *instance) startRaft() (err error) {
	g := in.group
	snapshots := newestSnapshot{g.config.Stores.Snapshots}
	if err := dropSupersededLog(g.config.Stores.Log, snapshots); err != nil {
		return err
	}
	defer func() {
		// NewRaft panics on a hole in the log, before it starts any goroutine.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("read the log: %v", cause)
		}
	}()
	replayed, err := in.replaySummaries(snapshots)
	if err != nil {
		return err
	}
	config := raftConfig(g.config, in.logger)
	config.NoSnapshotRestoreOnStart = replayed != nil
	in.raft, err = raft.NewRaft(config,
		in.machine, in.log, guardedStable{g.config.Stores.Stable, g}, &replayedSnapshots{snapshots, replayed}, in.transport)
	return err
}

func (in *instance) shutDown() {
	in.stop()
	if in.raft != nil {
		_ = in.raft.Shutdown().Error() // only waits; it is always nil
	}
	in.workers.Wait()
}

func (in *instance) observe(o *raft.Observation) bool {
	switch event := o.Data.(type) {
	case raft.RaftState, raft.LeaderObservation:
		in.group.refresh()
	case raft.PeerObservation:
		in.transport.peer(string(event.Peer.ID)).setMember(!event.Removed)
	}
	return false
}

// members returns the latest configuration, committed or not, sorted.
func (in *instance) members() (voters, nonvoters []string) {
	for _, server := range in.raft.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, string(server.ID))
		} else {
			nonvoters = append(nonvoters, string(server.ID))
		}
	}
	slices.Sort(voters)
	slices.Sort(nonvoters)
	return voters, nonvoters
}

func (in *instance) isVoter(node string) bool {
	voters, _ := in.members()
	return slices.Contains(voters, node)
}

func (in *instance) leader() string {
	_, id := in.raft.LeaderWithID()
	return string(id)
}

func (in *instance) follows(term uint64) bool {
	return in.raft.State() == raft.Follower && in.raft.CurrentTerm() == term
}

// reload changes some of raft's settings; raft itself overwrites them all.
func (in *instance) reload(change func(*raft.ReloadableConfig)) error {
	in.reloading.Lock()
	defer in.reloading.Unlock()
	settings := in.raft.ReloadableConfig()
	change(&settings)
	return in.raft.ReloadConfig(settings)
}
