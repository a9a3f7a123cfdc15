// Package catalog looks up and changes the cluster's destinations, settings and
// users, and makes the changes take effect.
//
//   - Resolver finds a destination for a client, and creates it if need be.
//   - Editor makes an operator's changes.
//   - Propagator brings a change to the other nodes, and settings into the partitions' logs.
//   - ServeLeader and FinishRetirements are the metadata leader's side.
//
// Invariants:
//   - A destination that this node has seen can be used without the metadata group.
//   - Settings reach a partition only through its own log, so all its replicas
//     apply them at the same entry. A first send waits for that.
//   - A destination leaves its partition only after that partition has released it.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/cluster/forward"
	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/partition/clock"
)

// MaxDestinations bounds the queues and topics of a cluster, temporary ones aside.
const MaxDestinations = 100_000

var (
	// ErrNoDestination means that the destination did not exist at some moment during the call.
	ErrNoDestination = forward.ErrNoDestination
	// ErrTooManyDestinations refuses a new destination beyond MaxDestinations.
	ErrTooManyDestinations = errors.New("too many destinations")
)

// creation says whether a lookup creates a missing destination.
type creation uint8

const (
	never creation = iota
	ifAutoCreate
	always
)

// Resolver finds destinations. It is safe for concurrent use.
type Resolver struct {
	Cache      *metacache.Cache
	RPC        *rpc.Endpoint
	Propagator *Propagator
	Limit      uint32 // MaxDestinations, except in tests
}

// Refresh returns a catalog with all that was changed before the call. It waits
// for the metadata leader, through elections, until ctx ends.
func (r *Resolver) Refresh(ctx context.Context) (*meta.Catalog, error) {
	err := confirmMethod.Call(ctx, r.RPC, rpc.None{})
	return r.Cache.Catalog(), err
}

// Open returns a destination for a client to use, once its partition has its
// settings. It follows aliases, so the caller goes on with the result's Name.
// With create it makes a missing one, unless auto_create is off.
//
// For a destination that this node has not seen, it asks the metadata leader, through
// elections, until ctx ends or the node closes. After those two errors the destination
// may or may not have been created. A temporary destination is not recorded: it is in
// its name's home partition. A wildcard is in all initial partitions, and its Partition is zero.
func (r *Resolver) Open(ctx context.Context, name message.Destination, create bool) (*meta.Destination, error) {
	switch {
	case !create:
		return r.open(ctx, name, never)
	case name == settings.DeadMessageQueue:
		return r.open(ctx, name, always)
	}
	return r.open(ctx, name, ifAutoCreate)
}

// Reopen is Open after a partition has said that the destination is gone. It
// asks the metadata leader, and waits for a move or a deletion to end.
func (r *Resolver) Reopen(ctx context.Context, name message.Destination, create bool) (*meta.Destination, error) {
	if _, err := r.Refresh(ctx); err != nil {
		return nil, fmt.Errorf("look up %s: %w", name, err)
	}
	if _, err := r.awaitRetirement(ctx, name); err != nil {
		return nil, err
	}
	return r.Open(ctx, name, create)
}

// Locate is Open for the broker's own sends, to which auto_create does not apply. It refuses a wildcard.
func (r *Resolver) Locate(ctx context.Context, name message.Destination, create bool) (partition uint32, err error) {
	if name.Wildcard() {
		return 0, fmt.Errorf("%s is a wildcard, which no one partition holds", name)
	}
	when := never
	if create {
		when = always
	}
	d, err := r.open(ctx, name, when)
	if err != nil {
		return 0, err
	}
	return d.Partition, nil
}

// Find asks the metadata leader for a destination. It creates nothing, and does not wait for the partition.
func (r *Resolver) Find(ctx context.Context, name message.Destination) (*meta.Destination, error) {
	return r.askLeader(ctx, name, never)
}

func (r *Resolver) open(ctx context.Context, name message.Destination, create creation) (*meta.Destination, error) {
	if err := r.RPC.AwaitOpen(ctx); err != nil {
		return nil, err
	}
	c := r.Cache.Catalog()
	d := c.Lookup(name)
	if d == nil {
		switch err := name.Validate(); {
		case err != nil:
			return nil, err
		case name.Temporary():
			return &meta.Destination{Name: name, Partition: r.Cache.Bootstrap().Home(name.Name), Settings: c.SettingsOf(name), Plain: true}, nil
		case name.Wildcard():
			d = &meta.Destination{Name: name, Settings: c.SettingsOf(name), Version: c.Revision()}
		default:
			if d, err = r.askLeader(ctx, name, create); err != nil {
				return nil, err
			}
		}
	}
	if err := r.Propagator.awaitSettings(ctx, d); err != nil {
		return nil, fmt.Errorf("the settings of %s have not reached it: %w", d.Name, err)
	}
	// The partition's reply may have brought a newer catalog. A partition in memory
	// keeps no tombstones, so only this check shows that the destination has left it.
	if now := r.Cache.Catalog().Lookup(name); !name.Wildcard() && (now == nil || now.Partition != d.Partition) {
		return r.open(ctx, name, create)
	}
	return d, nil
}

// askLeader brings the catalog up to date, perhaps by creating the destination, and then looks it up.
func (r *Resolver) askLeader(ctx context.Context, name message.Destination, create creation) (_ *meta.Destination, err error) {
	if create == never {
		err = confirmMethod.Call(ctx, r.RPC, rpc.None{})
	} else {
		err = createMethod.Call(ctx, r.RPC, createRequest{Destination: name, Always: create == always})
	}
	c := r.Cache.Catalog()
	switch d := c.Lookup(name); {
	case d != nil:
		return d, nil
	case err != nil && !rpc.IsRefused(err):
		return nil, fmt.Errorf("look up %s: %w", name, err)
	case create == ifAutoCreate && !c.AutoCreate():
		return nil, fmt.Errorf("%s: %w, and auto_create is off", name, ErrNoDestination)
	case create != never && c.Count() >= int(r.Limit):
		return nil, fmt.Errorf("cannot create %s: %w (the limit is %d)", name, ErrTooManyDestinations, r.Limit)
	case err != nil:
		return nil, err
	}
	return nil, fmt.Errorf("%s: %w", name, ErrNoDestination)
}

// awaitRetirement returns a destination once it is not being moved or deleted, or nil if it does not exist.
func (r *Resolver) awaitRetirement(ctx context.Context, name message.Destination) (*meta.Destination, error) {
	for {
		c, changed := r.Cache.WatchCatalog()
		if d := c.Lookup(name); d == nil || d.Retirement == nil {
			return d, nil
		}
		if err := r.RPC.Wait(ctx, changed); errors.Is(err, rpc.ErrClosed) {
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("%s is being moved or deleted, which needs its partition and the metadata group: %w", name, err)
		}
	}
}

// FollowCatalog keeps the cache up to date until ctx ends. It first has the metadata leader
// confirm the catalog, and calls confirmed. Then it asks that leader for changes whenever no local
// replica gets them from the log: the node has none, or it is damaged, or not a member of the group.
func (r *Resolver) FollowCatalog(ctx context.Context, local *replicas.Manager, confirmed func()) {
	for confirmMethod.Call(ctx, r.RPC, rpc.None{}) != nil {
		if !clock.Sleep(ctx, time.Second) {
			return
		}
	}
	r.Cache.Save()
	confirmed()
	for ctx.Err() == nil {
		replica, replaced := local.Watch(meta.MetadataGroup)
		if replica != nil {
			if leader, changed := replica.Group.Leader(); leader != "" {
				select {
				case <-changed:
				case <-replaced:
				case <-ctx.Done():
				}
				continue
			}
		}
		if awaitChangeMethod.Call(ctx, r.RPC, r.Cache.Position()) != nil {
			clock.Sleep(ctx, time.Second)
		}
	}
}
