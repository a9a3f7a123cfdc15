package session

import (
	"fmt"
	"strings"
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

// stored returns the name under which partitions know one of a user's XIDs.
func (x XID) stored(owner string) string {
	if owner == "" {
		return string(x)
	}
	return ownerMark + owner + ownerMark + string(x)
}
