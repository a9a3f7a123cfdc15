package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/quoratemq/quorate/cluster/bootstrap"
	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/meta"
)

// invitationWait is how long a node without data or seeds waits to be invited before it creates a
// cluster. The controller calls every member each second, so this covers an election as well.
const invitationWait = 6 * time.Second

// identity is the node's record while the node looks for its cluster.
type identity struct {
	dir    datadir.Dir
	record datadir.Record
	// lost says how the data directory lost its earlier identity, or is nil. Its files are
	// not touched until a cluster is found that this node can join as a new one.
	lost error
}

// save stores how far the node has come in finding its cluster.
func (id *identity) save(state bootstrap.State) error {
	if id.lost != nil {
		if !state.Formed() {
			return nil
		}
		if _, err := id.dir.SetAside(datadir.RecordFile); err != nil {
			return err
		}
	}
	record := id.record
	record.State = state
	return id.dir.SaveRecord(record)
}

// start loads the node's identity, binds the port and begins to look for the cluster.
func (n *Node) start() (err error) {
	c := &n.config
	id := &identity{dir: datadir.Dir(c.DataDir)}
	if err := id.dir.FinishRebuild(); err != nil {
		return err
	}
	switch id.record, err = id.dir.LoadRecord(); {
	case errors.Is(err, datadir.ErrNoIdentity) && c.Expect == 1 && len(c.Join) == 0:
		return fmt.Errorf("%w; no other node is named that could replace its data, so the files are left alone", err)
	case errors.Is(err, datadir.ErrNoIdentity):
		n.logger.Error("this node will join its cluster as a new one", "error", err)
		id.lost, c.Expect = err, 0
	case err != nil:
		return err
	}
	// With the clock, Boot also grows if the data directory is an older copy.
	id.record.Boot = max(id.record.Boot+1, uint64(time.Now().UnixMilli()))
	if n.port, err = transport.Listen(transport.Config{Node: id.record.ID, Listen: c.Listen, Secret: c.Secret, Logger: n.logger}); err != nil {
		return err
	}
	state := id.record.State
	address, packets, err := c.advertised(n.port.Addr())
	if err == nil {
		err = id.save(state)
	}
	if err != nil {
		return errors.Join(err, n.port.Close())
	}
	n.assemble(gossip.Member{ID: id.record.ID, Name: c.Name, Address: address, ClientAddress: c.ClientAddress, Boot: id.record.Boot})

	alone := state.Phase == bootstrap.Fresh && c.Expect == 1 && len(c.Join) == 0
	var wait time.Duration
	if alone && c.Secret != "" { // only a node with a secret can have had peers on other hosts
		wait = invitationWait
	}
	n.bootstrapper = bootstrap.New(bootstrap.Config{
		Port: n.port, Self: n.peers.Self, Seeds: c.Join,
		Settings: bootstrap.Settings{Expect: c.Expect, Partitions: c.Partitions, Replicas: c.Replicas},
		State:    state, Save: id.save, Waiting: n.waitReporter(id.lost), InvitationWait: wait,
	})
	n.port.Serve(n.accept)
	if state.Formed() || alone && wait == 0 {
		return n.join(id, packets) // it needs no other node, so Start can return its error
	}
	n.workers.Go(func() {
		if err := n.join(id, packets); err != nil && n.ctx.Err() == nil {
			n.fail(err)
		}
	})
	return nil
}

// waitReporter returns the function that publishes why the node has no cluster yet.
// The reasons of the first seconds are routine, and stay out of the log.
func (n *Node) waitReporter(lostIdentity error) func(reason string) {
	started, logged := time.Now(), ""
	return func(reason string) {
		if lostIdentity != nil {
			reason = fmt.Sprintf("%v; the files are left alone until a node of the cluster answers", lostIdentity)
		}
		n.readiness.SetStarting(reason)
		if reason != logged && time.Since(started) > 2*time.Second {
			logged = reason
			n.logger.Warn("no cluster yet", "reason", reason)
		}
	}
}

// join waits until the node has a cluster. Then it starts gossip, the replicas and the background work.
func (n *Node) join(id *identity, packets *net.UDPAddr) (err error) {
	record := id.record
	if record.State, err = n.bootstrapper.Run(n.ctx); err != nil {
		return err
	}
	decision := &record.State.Bootstrap
	n.port.SetCluster(decision.ClusterID)
	if record.State.Phase == bootstrap.Decided {
		if err := id.dir.CreateInitialReplicas(n.ID(), decision); err != nil {
			return err
		}
		record.State.Phase = bootstrap.Member
		if err := id.save(record.State); err != nil {
			return err
		}
	}
	if record.Layout == nil {
		record.Layout = decision.Layout()
	}
	l := record.Layout
	if l.HasRemoved(n.ID()) {
		return fmt.Errorf("%w; to join as a new node, empty %s", ErrRemoved, id.dir)
	}
	n.logger.Info("member of a cluster", "cluster", decision.ClusterID, "id", n.ID(), "partitions", len(l.Groups)-1)
	if n.config.overruledBy(l) {
		n.logger.Warn("the partitions and replicas settings count only when a cluster is created", "partitions", controller.PoolSize(l), "replicas", l.Replicas)
	}
	g, err := gossip.Start(gossip.Config{
		Port: n.port, Cluster: decision.ClusterID, Self: n.peers.Self, Packets: packets,
		Seeds: n.config.Join, Known: record.State.Peers, Invite: n.bootstrapper.Invite, Logger: n.logger,
	})
	if err != nil {
		return err
	}
	n.peers.SetGossip(g)
	n.cache.Load(decision, l)
	if err := n.replicas.Start(record); err != nil {
		return err
	}
	n.RPC.Open()
	n.run()
	return nil
}

// register tells the metadata leader this node's address, zone and release.
func (n *Node) register(ctx context.Context) {
	err := n.Operator.Register(ctx, meta.Member{
		Node: meta.Node{ID: n.ID(), Name: n.Name()}, Address: n.Address(),
		Zone: n.config.Zone, Priority: int64(n.config.Priority), Supports: format.Latest,
	})
	if rpc.IsRefused(err) {
		n.fail(err) // the cluster version rose after this node's handshakes, and its release is too old
	} else if err != nil && ctx.Err() == nil {
		n.logger.Warn("cannot record this node in the metadata", "error", err)
	}
}
