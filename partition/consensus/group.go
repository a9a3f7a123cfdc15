// Package consensus runs one hashicorp/raft group and makes it safe to build on. DESIGN.md lists the library's
// defects and what is done about each.
//
// A Group is this node's replica. While it leads, Config.Lead is given a Term, the right to propose. An entry
// then goes this way:
//
//   - Term.Propose hands it to raft (term.go).
//   - guardedLog.StoreLogs sends it to the followers (earlyappend.go), and meanwhile writes and syncs it (stores.go).
//   - Each follower receives it in Group.Serve (server.go), syncs it and replies.
//   - Once a majority has it, the applier passes it to Machine.Apply (applier.go), and Propose returns.
//
// Invariants:
//   - Lead runs only after the Machine has applied all that earlier leaders committed, and never twice at once.
//   - An entry reaches the log only during the Term that proposed it, in the order proposed. What a Term
//     commits is a prefix of what it submitted.
//   - Raft's term and role change only on raft's main loop.
//   - After a store fails, nothing more is written, sent or applied.
//   - No call waits on a raft future that might never be answered.
package consensus

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/quoratemq/quorate/partition/watch"
)

// Group is this node's replica of a Raft group. Its methods are safe for
// concurrent use.
type Group struct {
	config Config
	timers timers

	ctx      context.Context // ends on Close or failure
	stop     context.CancelFunc
	workers  sync.WaitGroup
	closing  sync.Once
	failed   chan struct{}
	readOnly atomic.Bool // a store has failed

	instance atomic.Pointer[instance] // the newest, which may have stopped
	term     atomic.Pointer[Term]     // the newest, which may have ended
	changed  watch.Signal             // when the instance, the leader or the Term changes
	handover ctxMutex                 // held during a leadership transfer
	raftTerm atomic.Uint64            // raised before raft does anything in that term

	mu           sync.Mutex
	err          error
	leader       string
	lastLeader   string // the last one that was not ""
	elections    uint64
	ledTerm      uint64 // the last term that elections has counted
	leaderTerm   uint64 // the Raft term in which we lead, or zero
	transferring bool   // a peer was sent TimeoutNow, so no Term may begin
}

// Open starts a replica on stores that were bootstrapped, were used before, or are empty and wait for a leader
// to add this node. The Machine must be empty. On return it holds the newest snapshot and the entries that it
// has summaries of; it gets the rest once a leader commits. Lead may be called before Open returns.
func Open(c Config) (*Group, error) {
	if err := c.complete(); err != nil {
		return nil, err
	}
	g := &Group{config: c, timers: timersFor(c.ElectionTimeout), failed: make(chan struct{}), handover: newCtxMutex()}
	g.ctx, g.stop = context.WithCancel(context.Background())
	in, err := g.startInstance()
	if err != nil {
		g.stop()
		return nil, err
	}
	g.workers.Go(func() { g.supervise(in) })
	g.workers.Go(g.leadTerms)
	g.register()
	if voters, _ := in.members(); len(voters) == 1 {
		g.Campaign()
	}
	return g, nil
}

// supervise shuts each instance down when it stops, and replaces it unless the
// whole group has stopped.
func (g *Group) supervise(in *instance) {
	defer g.changed.Notify()
	for {
		<-in.ctx.Done()
		g.refresh()
		in.shutDown()
		if g.ctx.Err() != nil {
			return
		}
		g.config.Machine.Reset()
		var err error
		if in, err = g.startInstance(); err != nil {
			g.fail(err)
			return
		}
	}
}

// running returns the instance, waiting out a restart.
func (g *Group) running(ctx context.Context) (*instance, error) {
	if in := g.instance.Load(); in.ctx.Err() == nil {
		return in, nil
	}
	err := g.changed.Await(ctx, func() bool {
		return g.ctx.Err() != nil || g.instance.Load().ctx.Err() == nil
	})
	if err != nil {
		return nil, err
	}
	if g.ctx.Err() != nil {
		return nil, ErrStopped
	}
	return g.instance.Load(), nil
}

// enter registers work for Close to wait for, unless the group has stopped.
// The caller then calls g.workers.Done.
func (g *Group) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.workers.Add(1)
	return true
}

// fail stops the group. Once it returns, nothing more is sent or applied.
func (g *Group) fail(err error) {
	// This is set even while closing. Otherwise raft would take GetLog's placeholder for a conflict, and truncate the log.
	g.readOnly.Store(true)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return
	}
	g.err = err
	g.stop()
	close(g.failed)
	if g.instance.Load() != nil { // otherwise Open reports it
		g.config.Logger.Error("replica stopped", "error", err)
	}
}

// Failed is closed when the group has stopped itself, because a store or
// Machine.Restore failed. It must still be closed.
func (g *Group) Failed() <-chan struct{} { return g.failed }

// Err returns why the group stopped itself, or nil.
func (g *Group) Err() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.err
}

// Close stops the replica; a leader first tries briefly to hand over. Close
// waits for Lead and for calls to the stores and the Machine, so those must not
// call it. It may be called again. Failures are reported by Err, not here.
func (g *Group) Close() error {
	g.closing.Do(func() {
		g.transferBeforeClose()
		g.mu.Lock()
		g.stop()
		g.mu.Unlock()
		g.workers.Wait()
	})
	return nil
}
