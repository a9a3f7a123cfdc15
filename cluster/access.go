package cluster

import (
	"context"
	"slices"

	"github.com/quoratemq/quorate/fsm/meta"
)

// subjectsPerCommand keeps a command of the longest names within maxEntrySize.
const subjectsPerCommand = 200

// Declare records for good that a configuration file has named these subjects; see meta.Catalog.Had.
func (n *Node) Declare(ctx context.Context, subjects []string) error {
	for batch := range slices.Chunk(slices.DeleteFunc(slices.Clone(subjects), n.Catalog().Declared), subjectsPerCommand) {
		if _, err := n.commit(ctx, meta.Declare{Subjects: batch}, maxEntrySize); err != nil {
			return err
		}
	}
	return nil
}

// RevokeToken ends a login token on every node that answers, and on the others once they hear of it.
func (n *Node) RevokeToken(ctx context.Context, c meta.RevokeToken) error { return n.putRule(ctx, c) }
