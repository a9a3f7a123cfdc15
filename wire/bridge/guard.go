package bridge

import (
	"context"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// CheckFinish returns an error if an operator must not commit or roll back an XA branch by hand. The branches of a
// batch get the same outcome only if their bridge finishes them. With force the operator states that the bridge never
// will, which this cluster cannot know for a removed bridge or for another cluster's bridge.
func (m *Manager) CheckFinish(ctx context.Context, xid session.XID, force bool) error {
	branch, err := packet.ParseXID([]byte(xid))
	if ours := err == nil && branch.Format == xidFormat && len(branch.Global) >= idSize; !ours {
		return nil
	}
	const harm = "ending it by hand could lose or double its messages"
	const remedy = "If that bridge can never finish, use quorate tx force"
	catalog, err := m.env.Node.Refresh(ctx)
	if err != nil {
		return fmt.Errorf("it belongs to a bridge, and it is not known whether that still exists: %w", err)
	}
	switch s := specsOf(m.env.Node.ClusterID(), catalog)[branch.Global[:idSize]]; {
	case s != nil && !s.removed():
		return fmt.Errorf("it belongs to the bridge of %v, which settles it itself: %s. See quorate bridge list", s.Destination, harm)
	case force || s == nil && branch.Branch == "": // the second is this cluster's own branch, of a bridge that is gone
		return nil
	case s != nil:
		return fmt.Errorf("it belongs to the bridge of %v, which is stopping and settles it first: %s. %s", s.Destination, harm, remedy)
	}
	return errors.New("it belongs to another cluster's bridge, which settles it when it reconnects: " + harm + ". " + remedy)
}
