// Package format numbers the versions of what Quorate stores and what nodes send each other.
//
// A cluster has one committed version, which only rises, and only once every
// member supports it. Nodes write nothing newer, so releases can be mixed during
// an upgrade. A release reads every version up to Latest.
package format

// Version is the version of an entry, a snapshot or a file, or of a whole cluster.
type Version uint8

const (
	// V1 has no committed cluster version. It is still read, but a release that
	// knows only V1 misapplies newer commands, so it never joins a newer node.
	V1 Version = 1
	// V2 is the lowest version that nodes speak to each other and write to their logs.
	V2 Version = 2

	// Latest is the highest version that this release supports.
	Latest = V2
)
