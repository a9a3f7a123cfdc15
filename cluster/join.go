package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/cluster/bootstrap"
	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/transport"
)

func (n *Node) start() error {
	c := &n.config
	if err := finishRebuild(c.DataDir); err != nil {
		return err
	}
	saved, err := loadRecord(c.DataDir)
	switch {
	case errors.Is(err, errNoIdentity) && c.Expect == 1 && len(c.Join) == 0:
		return fmt.Errorf("%w; no other node is named that could replace its data, so the files are left alone", err)
	case errors.Is(err, errNoIdentity):
		c.Logger.Named("cluster").Error("this node will join its cluster as a new one", "error", err)
		n.orphaned, c.Expect = err, 0
	case err != nil:
		return err
	}
	n.loaded = saved
	// The clock covers a data directory restored from an older copy.
	boot := max(saved.boot+1, uint64(time.Now().UnixMilli()))
	n.self = gossip.Member{ID: saved.id, Name: c.Name, ClientAddress: c.ClientAddress, Boot: boot}
	n.port, err = transport.Listen(transport.Config{Node: n.self.ID, Listen: c.Listen, Secret: c.Secret, Logger: c.Logger.Named("cluster")})
	if err != nil {
		return err
	}
	if n.self.Address, n.packets, err = c.advertised(n.port.Addr()); err != nil {
		return err
	}
	if err := n.save(saved.state); err != nil {
		return err
	}
	alone := saved.state.Phase == bootstrap.Fresh && c.Expect == 1 && len(c.Join) == 0
	var wait time.Duration
	if alone && c.Secret != "" { // only a node with a secret can have had others on other hosts
		wait = invitationWait
	}
	n.former = bootstrap.New(bootstrap.Config{
		Port: n.port, Self: n.self, Seeds: c.Join,
		Settings: bootstrap.Settings{Expect: c.Expect, Partitions: c.Partitions, Replicas: c.Replicas},
		State:    saved.state, Save: n.save, Waiting: n.waiting(), InvitationWait: wait,
	})
	n.port.Serve(n.route)
	if saved.state.Formed() || alone && wait == 0 {
		return n.form()
	}
	n.workers.Go(func() {
		if err := n.form(); err != nil && n.ctx.Err() == nil {
			n.fail(err)
		}
	})
	return nil
}

// waiting returns the function that publishes why the node has no cluster yet.
// The reasons of the first seconds are routine, and stay out of the log.
func (n *Node) waiting() func(reason string) {
	started, logged := time.Now(), ""
	return func(reason string) {
		if n.orphaned != nil {
			reason = fmt.Sprintf("%v; the files are left alone until a node of the cluster answers", n.orphaned)
		}
		n.health.set(Health{Cause: CauseStarting, Reason: reason})
		if reason != logged && time.Since(started) > 2*time.Second {
			logged = reason
			n.config.Logger.Named("cluster").Warn("no cluster yet", "reason", reason)
		}
	}
}

func (n *Node) recordOf(state bootstrap.State) record {
	r := n.loaded
	r.boot, r.state = n.self.Boot, state
	return r
}

// save stores how far the node has come in finding its cluster.
func (n *Node) save(state bootstrap.State) error {
	if n.orphaned != nil {
		if !state.Formed() {
			return nil
		}
		if _, err := setAside(n.config.DataDir, recordFile); err != nil {
			return err
		}
	}
	r := n.recordOf(state)
	return r.write(n.config.DataDir)
}

// form waits until the node has a cluster, and starts to work in it.
func (n *Node) form() error {
	state, err := n.former.Run(n.ctx)
	if err != nil {
		return err
	}
	n.port.SetCluster(state.Bootstrap.ClusterID)
	if state.Phase == bootstrap.Decided {
		if err := bootstrapGroup(n.config.DataDir, n.self.ID, &state.Bootstrap); err != nil {
			return err
		}
		state.Phase = bootstrap.Member
		if err := n.save(state); err != nil {
			return err
		}
	}
	m, err := openMember(n, n.recordOf(state))
	if err != nil {
		return err
	}
	n.member = m
	close(n.formed)
	m.run()
	return nil
}

// joined returns nil until the node has a cluster.
func (n *Node) joined() *member {
	select {
	case <-n.formed:
		return n.member
	default:
		return nil
	}
}

// awaitMember waits until the node has a cluster.
func (n *Node) awaitMember(ctx context.Context) (*member, error) {
	if m := n.joined(); m != nil {
		return m, nil
	}
	select {
	case <-n.formed:
		return n.member, nil
	case <-n.ctx.Done():
		return nil, ErrClosed
	case <-ctx.Done():
		health, _ := n.Health()
		return nil, fmt.Errorf("%s: %w", health.Reason, ctx.Err())
	}
}
