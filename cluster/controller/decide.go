package controller

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/cluster/catalog"
	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/cluster/metagroup"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/fsm/settings"
)

// Limits of a cluster.
const (
	MaxPartitions = 256
	MaxReplicas   = 7 // of one partition
)

const (
	maxDirectorySize = 1024
	// memoryPartition names the partition of the in_memory destinations.
	memoryPartition = "memory"
	// briefPollTimeout bounds the poll that shows where a new partition can go.
	briefPollTimeout = 300 * time.Millisecond
)

// Serve makes the node answer Operators while it leads the metadata group, and the Controller at all times.
// Each decision below turns a request into an amendment, which is empty if the request has been carried out already.
func (o *Operator) Serve(g *metagroup.Group, local *replicas.Manager, self meta.Node) {
	look := func(ctx context.Context) placement.View {
		return o.Poller.Poll(ctx, replicas.ReportGroups, briefPollTimeout).View
	}
	decide(g, o.RPC, registerMethod, func(_ context.Context, l *meta.Layout, n meta.Member) (meta.Amend, error) { return register(l, n) })
	decide(g, o.RPC, nodeStateMethod, func(_ context.Context, l *meta.Layout, q nodeStateRequest) (meta.Amend, error) {
		return setNodeState(l, q)
	})
	decide(g, o.RPC, pinLeaderMethod, func(_ context.Context, l *meta.Layout, q pinRequest) (meta.Amend, error) { return pinLeader(l, q) })
	decide(g, o.RPC, pauseMethod, func(_ context.Context, l *meta.Layout, pause bool) (meta.Amend, error) {
		return meta.Amend{TogglePause: l.Paused != pause}, nil
	})
	decide(g, o.RPC, createPartitionMethod, func(ctx context.Context, l *meta.Layout, spec PartitionSpec) (meta.Amend, error) {
		a, err := namePartition(l, spec, func() placement.View { return look(ctx) })
		if err == nil && !a.Empty() && spec.Directory != "" {
			err = o.probeDirectory(ctx, &a.Groups[0])
		}
		return a, err
	})
	decide(g, o.RPC, growPoolMethod, func(ctx context.Context, l *meta.Layout, size int) (meta.Amend, error) {
		if size < PoolSize(l) {
			return meta.Amend{}, rpc.Refuse("the pool has %d partitions and cannot shrink to %d", PoolSize(l), size)
		}
		return addPartitions(l, look(ctx), slices.Repeat([]meta.Group{{Want: l.Replicas}}, min(size-PoolSize(l), MaxPartitions+1)))
	})
	decide(g, o.RPC, provideMemoryMethod, func(ctx context.Context, l *meta.Layout, _ rpc.None) (meta.Amend, error) {
		if slices.ContainsFunc(l.Groups, func(g meta.Group) bool { return g.InMemory }) {
			return meta.Amend{}, nil
		}
		return addPartitions(l, look(ctx), []meta.Group{{Name: memoryPartition, Want: 1, InMemory: true}})
	})
	stepMethod.Handle(o.RPC, func(ctx context.Context, q stepRequest) (rpc.None, error) { return rpc.None{}, takeStep(ctx, local, q) })
	probeMethod.Handle(o.RPC, func(_ context.Context, directory string) (_ rpc.None, err error) {
		if err = datadir.In(directory, self.ID).Create(); err != nil {
			err = rpc.Refuse("%s cannot use the directory %s, which must exist: %v", self.Name, directory, err)
		}
		return rpc.None{}, err
	})
}

func decide[Q any](g *metagroup.Group, e *rpc.Endpoint, method rpc.MetadataMethod[Q], decision func(context.Context, *meta.Layout, Q) (meta.Amend, error)) {
	metagroup.Handle(g, e, method, func(ctx context.Context, leader *metagroup.Leader, q Q) error {
		return leader.Decide(ctx, func(l *meta.Layout) (meta.Amend, error) { return decision(ctx, l, q) })
	})
}

// probeDirectory checks that a new partition's nodes can use its directory.
// A partition cannot be deleted, so one with a misspelt directory must not be created.
func (o *Operator) probeDirectory(ctx context.Context, g *meta.Group) error {
	var probes errgroup.Group
	for _, node := range g.Nodes() {
		probes.Go(func() error {
			_, err := probeMethod.Call(ctx, o.RPC, node, g.Directory)
			return err
		})
	}
	return probes.Wait()
}

// register records what a node says of itself, and keeps the state that an operator gave it.
func register(l *meta.Layout, n meta.Member) (meta.Amend, error) {
	if l.Outgrew(n) {
		return meta.Amend{}, rpc.Refuse("the cluster has version %d, and the release of %s supports only up to %d", l.ClusterVersion, n.Name, n.Supports)
	}
	known, _ := l.Member(n.ID)
	if n.State = known.State; n == known || l.HasRemoved(n.ID) {
		return meta.Amend{}, nil
	}
	return meta.Amend{Members: []meta.Member{n}}, nil
}

func setNodeState(l *meta.Layout, q nodeStateRequest) (meta.Amend, error) {
	n, err := findNode(l, q.Node)
	if refusal, _ := errors.AsType[*rpc.RefusedError](err); refusal != nil && refusal.NotFound && q.State == meta.Removing &&
		slices.ContainsFunc(l.Removed, func(n meta.Node) bool { return n.ID == q.Node || n.Name == q.Node }) {
		return meta.Amend{}, nil
	}
	if err != nil || n.State == q.State {
		return meta.Amend{}, err
	}
	if q.State != meta.Active && !slices.ContainsFunc(l.Members, func(other meta.Member) bool { return other.ID != n.ID && other.State == meta.Active }) {
		return meta.Amend{}, rpc.Refuse("%s is the last node that serves clients", n.Name)
	}
	n.State = q.State
	return meta.Amend{Members: []meta.Member{n}}, nil
}

// partitionName begins with a letter, so that it cannot be mistaken for a partition's number.
var partitionName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{0,63}$`)

func namePartition(l *meta.Layout, spec PartitionSpec, look func() placement.View) (meta.Amend, error) {
	g := meta.Group{Name: spec.Name, Want: spec.Replicas, Allowed: slices.Compact(slices.Sorted(slices.Values(spec.AllowedNodes)))}
	if spec.Directory != "" {
		g.Directory = filepath.Clean(spec.Directory)
	}
	if g.Want == 0 {
		if g.Want = l.Replicas; len(g.Allowed) > 0 {
			g.Want = min(g.Want, len(g.Allowed))
		}
	}
	switch {
	case !partitionName.MatchString(g.Name):
		return meta.Amend{}, rpc.Refuse("partition name %.80q must be a letter and up to 63 letters, digits, dots, dashes and underscores", g.Name)
	case strings.EqualFold(g.Name, settings.DefaultPartition) || g.Name == memoryPartition || g.Name == datadir.GroupName(meta.MetadataGroup):
		return meta.Amend{}, rpc.Refuse("partition name %q is reserved", g.Name)
	case g.Directory != "" && (!filepath.IsAbs(g.Directory) || len(g.Directory) > maxDirectorySize || !catalog.Printable(g.Directory)):
		return meta.Amend{}, rpc.Refuse("directory %.80q must be an absolute path of at most %d bytes", g.Directory, maxDirectorySize)
	case g.Want < 1 || g.Want > MaxReplicas:
		return meta.Amend{}, rpc.Refuse("replicas is %d and must be from 1 to %d", g.Want, MaxReplicas)
	case len(g.Allowed) > 0 && len(g.Allowed) < g.Want:
		return meta.Amend{}, rpc.Refuse("%d replicas do not fit on %d allowed nodes", g.Want, len(g.Allowed))
	}
	if old, err := findGroup(l, g.Name); err == nil {
		if old.Want != g.Want || old.Directory != g.Directory || !slices.Equal(old.Allowed, g.Allowed) {
			return meta.Amend{}, rpc.Refuse("partition %s exists with other settings", g.Name)
		}
		return meta.Amend{}, nil
	}
	for _, name := range g.Allowed {
		if !slices.ContainsFunc(l.Members, func(n meta.Member) bool { return n.Name == name }) {
			return meta.Amend{}, rpc.NotFound("there is no node named %.80q", name)
		}
	}
	return addPartitions(l, look(), []meta.Group{g})
}

func addPartitions(l *meta.Layout, v placement.View, partitions []meta.Group) (meta.Amend, error) {
	if len(l.Groups)-1+len(partitions) > MaxPartitions {
		return meta.Amend{}, rpc.Refuse("a cluster can have at most %d partitions", MaxPartitions)
	}
	placed := placement.Create(l, v, partitions...)
	if slices.ContainsFunc(placed, func(g meta.Group) bool { return len(g.Replicas) == 0 }) {
		return meta.Amend{}, rpc.Refuse("no node that may hold the partition is up and active")
	}
	return meta.Amend{Groups: placed}, nil
}

func pinLeader(l *meta.Layout, q pinRequest) (meta.Amend, error) {
	g, err := findGroup(l, q.Partition)
	if err != nil {
		return meta.Amend{}, err
	}
	n, err := findNode(l, q.Node)
	switch r, holds := g.On(n.ID); {
	case err != nil:
		return meta.Amend{}, err
	case !holds || r.State != meta.Staying:
		return meta.Amend{}, rpc.Refuse("%s keeps no replica of %s", n.Name, datadir.GroupName(g.ID))
	case n.State != meta.Active:
		return meta.Amend{}, rpc.Refuse("%s is drained", n.Name)
	case g.Preferred == n.ID && g.Pinned:
		return meta.Amend{}, nil
	}
	g.Preferred, g.Pinned = n.ID, true
	return meta.Amend{Groups: []meta.Group{g}}, nil
}

// findNode takes an ID or a name.
func findNode(l *meta.Layout, name string) (meta.Member, error) {
	if n, ok := l.Member(name); ok {
		return n, nil
	}
	ids := lo.FilterMap(l.Members, func(n meta.Member, _ int) (string, bool) { return n.ID, n.Name == name })
	switch len(ids) {
	case 0:
		return meta.Member{}, rpc.NotFound("there is no node %.80q", name)
	case 1:
		return findNode(l, ids[0])
	}
	return meta.Member{}, rpc.Refuse("%d nodes are named %s; give one of their IDs: %s", len(ids), name, strings.Join(ids, ", "))
}

// findGroup takes a partition's name or number, or "metadata".
func findGroup(l *meta.Layout, name string) (meta.Group, error) {
	if name == datadir.GroupName(meta.MetadataGroup) {
		return l.Groups[meta.MetadataGroup], nil
	}
	for _, g := range l.Groups[1:] {
		if name != "" && g.Name == name || strconv.Itoa(int(g.ID)) == name {
			return g, nil
		}
	}
	return meta.Group{}, rpc.NotFound("there is no partition %.80q", name)
}

// PoolSize returns the number of partitions without a name, which take the destinations that ask for no partition.
func PoolSize(l *meta.Layout) int {
	return lo.CountBy(l.Groups[1:], func(g meta.Group) bool { return g.Name == "" })
}
