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
	// name can hold. So each user has XIDs of their own. Guest's name is empty.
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
	return ownerMark + c.xidOwner() + ownerMark + string(xid)
}

// coordinator returns the partition that records an XA transaction. Any node can work it out.
func (c *Connection) coordinator(xid XID) uint32 { return c.broker.cluster.Home(string(xid)) }

// prepared lists, as stored, the prepared XA transactions that this user may
// conclude. An admin may conclude anyone's, as a manager's recovery account must.
func (c *Connection) prepared(ctx context.Context, partitions ...uint32) (list []string, err error) {
	results, err := c.callEach(ctx, partitions, &state.ListPrepared{})
	admin := c.isAdmin()
	for _, r := range results {
		for _, stored := range r.XIDs() {
			if user, _ := SplitXID(stored); admin || user == c.xidOwner() {
				list = append(list, stored)
			}
		}
	}
	return list, err
}

// conclude takes a step of this user's transaction or, if there is none, of another's that it may conclude.
func (c *Connection) conclude(ctx context.Context, xid XID, step state.Step) (state.Result, error) {
	at := []uint32{c.coordinator(xid)}
	results, err := c.callEach(ctx, at, &state.Conclude{XID: c.stored(xid), Step: step})
	if err == nil && results[0].Status == state.NoTransaction && c.isAdmin() {
		var others []string
		others, err = c.prepared(ctx, at...)
		for _, stored := range others {
			if _, theirs := SplitXID(stored); theirs == xid {
				results, err = c.callEach(ctx, at, &state.Conclude{XID: stored, Step: step})
				break
			}
		}
	}
	if err != nil {
		return state.Result{}, err
	}
	return results[0], nil
}

// RecoverXA lists the user's prepared XA transactions in the whole cluster, or for an admin everyone's.
func (c *Connection) RecoverXA(ctx context.Context) ([]XID, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	list, err := c.prepared(ctx, c.broker.cluster.FoundingPartitions()...)
	var xids []XID
	for _, stored := range list {
		_, xid := SplitXID(stored)
		xids = append(xids, xid)
	}
	return xids, err
}

func (c *Connection) isAdmin() bool { return c.options.Identity.Admin() }
