package session

import (
	"context"
	"fmt"
	"strings"

	"github.com/quoratemq/quorate/fsm/state"
)

// XID is an XA transaction's identity, in any form that is the same each time.
type XID string

const (
	maxXIDSize = 256
	// A stored XID starts with its user's name between two of these, which no
	// name can hold. So each user has XIDs of their own. Guest's are stored as they are.
	ownerMark = "\xff"
)

func (x XID) check() error {
	if len(x) == 0 || len(x) > maxXIDSize {
		return fmt.Errorf("%w: an XID has 1 to %d bytes", ErrInvalid, maxXIDSize)
	}
	return nil
}

// SplitXID takes apart an XID as partitions store it. The user is empty for the built-in guest.
func SplitXID(stored string) (user string, xid XID) {
	if rest, owned := strings.CutPrefix(stored, ownerMark); owned {
		if user, own, ok := strings.Cut(rest, ownerMark); ok {
			return user, XID(own)
		}
	}
	return "", XID(stored)
}

func (c *Connection) xidOwner() string {
	if c.options.Identity.Guest {
		return ""
	}
	return c.options.Identity.Name
}

// stored returns the name under which partitions know one of this user's XIDs.
func (c *Connection) stored(xid XID) string {
	if owner := c.xidOwner(); owner != "" {
		return ownerMark + owner + ownerMark + string(xid)
	}
	return string(xid)
}

// coordinator returns the partition that records an XA transaction. Any node can work it out.
func (c *Connection) coordinator(xid XID) uint32 { return c.broker.cluster.Home(c.stored(xid)) }

// prepared lists, as stored, the prepared XA transactions that this user may
// conclude. An admin may conclude any user's, as a manager's recovery account must.
// Those of a part of the broker, whose name has a colon, are its own: no manager knows their outcome.
func (c *Connection) prepared(ctx context.Context) (list []string, err error) {
	results, err := c.callEach(ctx, c.broker.cluster.InitialPartitions(), &state.ListPrepared{})
	admin := c.isAdmin()
	for _, r := range results {
		for _, stored := range r.XIDs() {
			if user, _ := SplitXID(stored); admin && !strings.Contains(user, ":") || user == c.xidOwner() {
				list = append(list, stored)
			}
		}
	}
	return list, err
}

// conclude takes a step of this user's transaction or, if there is none, of another's that it may conclude.
func (c *Connection) conclude(ctx context.Context, xid XID, step state.Step) (coordinator uint32, r state.Result, err error) {
	try := func(stored string) {
		var results []state.Result
		coordinator = c.broker.cluster.Home(stored)
		if results, err = c.callEach(ctx, []uint32{coordinator}, &state.Conclude{XID: stored, Step: step}); err == nil {
			r = results[0]
		}
	}
	if try(c.stored(xid)); r.Status == state.NoTransaction && c.isAdmin() {
		var others []string
		others, err = c.prepared(ctx)
		for _, stored := range others {
			if _, theirs := SplitXID(stored); theirs == xid && err == nil {
				try(stored)
				break
			}
		}
	}
	return coordinator, r, err
}

// RecoverXA lists the user's prepared XA transactions in the whole cluster, or for an admin everyone's.
func (c *Connection) RecoverXA(ctx context.Context) ([]XID, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	list, err := c.prepared(ctx)
	var xids []XID
	for _, stored := range list {
		_, xid := SplitXID(stored)
		xids = append(xids, xid)
	}
	return xids, err
}

func (c *Connection) isAdmin() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.review()
	return c.admin
}
