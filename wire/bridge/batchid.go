package bridge

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

const (
	idSize = meta.BridgeIDSize
	// xidFormat, "QBRG", marks a bridge's branches wherever they are listed.
	xidFormat = 0x51425247
	nonceSize = 12
	// A tag is the short hash of a provider's name, followed by that of its branchOwner.
	shortHashSize = 3
	tagSize       = 2 * shortHashSize
	// maxProviders is how many tags fit in a global ID.
	maxProviders = (64 - idSize - nonceSize) / tagSize
)

// batchID is the global ID of a batch's transaction: its bridge's ID, random bytes, and a tag for each provider. The
// tags let a batch be recovered after the routes have changed.
type batchID string

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return string(sum[:shortHashSize])
}

func newBatchID(bridge string, tags []string) batchID {
	id := make([]byte, idSize+nonceSize)
	_, _ = rand.Read(id[copy(id, bridge):]) // it never fails
	return batchID(string(id) + strings.Join(tags, ""))
}

// batchOf recognises a branch of a bridge.
func batchOf(bridge string, format int32, global string) (batchID, bool) {
	return batchID(global), format == xidFormat && len(global) >= idSize+nonceSize && strings.HasPrefix(global, bridge)
}

func tagOf(provider, owner string) string { return shortHash(provider) + shortHash(owner) }

// ownedBy reports whether the batch's branch at a provider was given to this owner.
func (b batchID) ownedBy(provider, owner string) bool {
	return slices.Contains(b.tags(), tagOf(provider, owner))
}

// tags returns the tags of the providers that may have a branch.
func (b batchID) tags() (tags []string) {
	for rest := string(b[idSize+nonceSize:]); len(rest) >= tagSize; rest = rest[tagSize:] {
		tags = append(tags, rest[:tagSize])
	}
	return tags
}

// remote returns the XID of a provider's branch. Two providers may be one broker.
func (b batchID) remote(provider string) client.XID {
	return client.XID{Format: xidFormat, GlobalID: string(b), Branch: shortHash(provider)}
}

// local returns the XID of this cluster's branch, in the form that listings can show.
func (b batchID) local() session.XID {
	encoded, _ := packet.XID{Format: xidFormat, Global: string(b)}.Append(nil) // maxProviders keeps it short enough
	return session.XID(encoded)
}

func localBatchOf(bridge string, xid session.XID) (batchID, bool) {
	parsed, err := packet.ParseXID([]byte(xid))
	batch, ok := batchOf(bridge, parsed.Format, parsed.Global)
	return batch, ok && err == nil && parsed.Branch == ""
}
