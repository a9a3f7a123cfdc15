package cluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/placement"
	"github.com/quoratemq/quorate/fsm/settings"
)

// verb is what an operator asks. The values are sent between nodes.
type verb uint8

const (
	drainNode verb = iota + 1
	undrainNode
	removeNode
	createPartition
	growPool
	preferLeader
	pauseController
	resumeController
	provideMemory
)

// order is an operator's request, in the operator's own names for things.
type order struct {
	verb      verb
	node      string
	partition string
	count     int // replicas, or the size of the pool
	allowed   []string
	directory string
}

func refuse(format string, args ...any) error {
	return &RefusedError{Reason: fmt.Sprintf(format, args...)}
}

func missing(format string, args ...any) error {
	return &RefusedError{Reason: fmt.Sprintf(format, args...), NotFound: true}
}

// memoryPartition names the partition of the in_memory destinations.
const memoryPartition = "memory"

// obey returns the amendment that carries an order out, which is empty if it has been already.
func (m *member) obey(ctx context.Context, l *meta.Layout, o order) (meta.Amend, error) {
	look := func() placement.View {
		ctx, cancel := context.WithTimeout(ctx, reportTimeout)
		defer cancel()
		return m.survey(ctx, reportGroups).view
	}
	switch o.verb {
	case drainNode:
		return setDuty(l, o.node, meta.Draining)
	case undrainNode:
		return setDuty(l, o.node, meta.Active)
	case removeNode:
		return setDuty(l, o.node, meta.Removing)
	case createPartition:
		a, err := namePartition(l, o, look)
		if err == nil && !a.Empty() {
			err = m.probeDirectory(ctx, &a.Groups[0])
		}
		return a, err
	case growPool:
		if size := poolSize(l); o.count < size {
			return meta.Amend{}, refuse("the pool has %d partitions and cannot shrink to %d", size, o.count)
		}
		added := min(o.count-poolSize(l), maxPartitions+1)
		return addPartitions(l, look(), slices.Repeat([]meta.Group{{Want: l.Replicas}}, added))
	case provideMemory:
		if slices.ContainsFunc(l.Groups, func(g meta.Group) bool { return g.InMemory }) {
			return meta.Amend{}, nil
		}
		return addPartitions(l, look(), []meta.Group{{Name: memoryPartition, Want: 1, InMemory: true}})
	case preferLeader:
		return pinLeader(l, o)
	case pauseController, resumeController:
		return meta.Amend{TogglePause: l.Paused != (o.verb == pauseController)}, nil
	}
	return meta.Amend{}, errors.ErrUnsupported
}

func setDuty(l *meta.Layout, name string, duty meta.NodeState) (meta.Amend, error) {
	n, err := findNode(l, name)
	if refusal, _ := errors.AsType[*RefusedError](err); refusal != nil && refusal.NotFound && duty == meta.Removing &&
		slices.ContainsFunc(l.Removed, func(n meta.Node) bool { return n.ID == name || n.Name == name }) {
		return meta.Amend{}, nil
	}
	if err != nil || n.State == duty {
		return meta.Amend{}, err
	}
	if duty != meta.Active && !slices.ContainsFunc(l.Members, func(other meta.Member) bool { return other.ID != n.ID && other.State == meta.Active }) {
		return meta.Amend{}, refuse("%s is the last node that serves clients", n.Name)
	}
	n.State = duty
	return meta.Amend{Members: []meta.Member{n}}, nil
}

const maxDirectorySize = 1024

// partitionName cannot be taken for a number.
var partitionName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{0,63}$`)

func namePartition(l *meta.Layout, o order, look func() placement.View) (meta.Amend, error) {
	g := meta.Group{Name: o.partition, Want: o.count, Allowed: slices.Compact(slices.Sorted(slices.Values(o.allowed)))}
	if o.directory != "" {
		g.Directory = filepath.Clean(o.directory)
	}
	if g.Want == 0 {
		if g.Want = l.Replicas; len(g.Allowed) > 0 {
			g.Want = min(g.Want, len(g.Allowed))
		}
	}
	switch {
	case !partitionName.MatchString(g.Name):
		return meta.Amend{}, refuse("partition name %.80q must be a letter and up to 63 letters, digits, dots, dashes and underscores", g.Name)
	case strings.EqualFold(g.Name, settings.DefaultPartition) || g.Name == memoryPartition || g.Name == groupName(metadataGroup):
		return meta.Amend{}, refuse("partition name %q is reserved", g.Name)
	case g.Directory != "" && (!filepath.IsAbs(g.Directory) || len(g.Directory) > maxDirectorySize || !printable(g.Directory)):
		return meta.Amend{}, refuse("directory %.80q must be an absolute path of at most %d bytes", g.Directory, maxDirectorySize)
	case g.Want < 1 || g.Want > maxReplicas:
		return meta.Amend{}, refuse("replicas is %d and must be from 1 to %d", g.Want, maxReplicas)
	case len(g.Allowed) > 0 && len(g.Allowed) < g.Want:
		return meta.Amend{}, refuse("%d replicas do not fit on %d allowed nodes", g.Want, len(g.Allowed))
	}
	if old, err := findGroup(l, g.Name); err == nil {
		if old.Want != g.Want || old.Directory != g.Directory || !slices.Equal(old.Allowed, g.Allowed) {
			return meta.Amend{}, refuse("partition %s exists with other settings", g.Name)
		}
		return meta.Amend{}, nil
	}
	for _, name := range g.Allowed {
		if !slices.ContainsFunc(l.Members, func(n meta.Member) bool { return n.Name == name }) {
			return meta.Amend{}, missing("there is no node named %.80q", name)
		}
	}
	return addPartitions(l, look(), []meta.Group{g})
}

// probeDirectory has a new partition's nodes make their homes in its directory.
// A partition cannot be deleted, so one with a misspelt directory must not come to exist.
func (m *member) probeDirectory(ctx context.Context, g *meta.Group) error {
	if g.Directory == "" {
		return nil
	}
	return each(g.Nodes(), func(node string) error {
		_, err := m.ask(ctx, node, request{kind: tryDirectory, name: g.Directory})
		return err
	})
}

func (m *member) tryDirectory(directory string) error {
	n := m.node
	if err := makeHome(homeOf(&meta.Group{Directory: directory}, n.config.DataDir, n.ID())); err != nil {
		return refuse("%s cannot use the directory %s, which must exist: %v", n.Name(), directory, err)
	}
	return nil
}

func addPartitions(l *meta.Layout, v placement.View, partitions []meta.Group) (meta.Amend, error) {
	if len(l.Groups)-1+len(partitions) > maxPartitions {
		return meta.Amend{}, refuse("a cluster can have at most %d partitions", maxPartitions)
	}
	placed := placement.Create(l, v, partitions...)
	if slices.ContainsFunc(placed, func(g meta.Group) bool { return len(g.Replicas) == 0 }) {
		return meta.Amend{}, refuse("no node that may hold the partition is up and active")
	}
	return meta.Amend{Groups: placed}, nil
}

func pinLeader(l *meta.Layout, o order) (meta.Amend, error) {
	g, err := findGroup(l, o.partition)
	if err != nil {
		return meta.Amend{}, err
	}
	n, err := findNode(l, o.node)
	switch r, holds := g.On(n.ID); {
	case err != nil:
		return meta.Amend{}, err
	case !holds || r.State != meta.Staying:
		return meta.Amend{}, refuse("%s keeps no replica of %s", n.Name, groupName(g.ID))
	case n.State != meta.Active:
		return meta.Amend{}, refuse("%s is drained", n.Name)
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
	named := slices.DeleteFunc(slices.Clone(l.Members), func(n meta.Member) bool { return n.Name != name })
	switch len(named) {
	case 0:
		return meta.Member{}, missing("there is no node %.80q", name)
	case 1:
		return named[0], nil
	}
	ids := convert(named, func(n meta.Member) string { return n.ID })
	return meta.Member{}, refuse("%d nodes are named %s; give one of their IDs: %s", len(ids), name, strings.Join(ids, ", "))
}

// findGroup takes a partition's name or number, or "metadata".
func findGroup(l *meta.Layout, name string) (meta.Group, error) {
	if name == groupName(metadataGroup) {
		return l.Groups[metadataGroup], nil
	}
	for _, g := range l.Groups[1:] {
		if name != "" && g.Name == name || strconv.Itoa(int(g.ID)) == name {
			return g, nil
		}
	}
	return meta.Group{}, missing("there is no partition %.80q", name)
}

func poolSize(l *meta.Layout) (size int) {
	for _, g := range l.Groups[1:] {
		if g.Name == "" {
			size++
		}
	}
	return size
}
