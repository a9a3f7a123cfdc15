package meta

import "github.com/quoratemq/quorate/fsm/format"

// Format returns the version in which the cluster's logs and snapshots are written.
func (l *Layout) Format() format.Version { return max(l.ClusterVersion, format.V2) }

// Outgrew reports whether a node's release is too old for the cluster.
func (l *Layout) Outgrew(m Member) bool { return m.Supports != 0 && m.Supports < l.ClusterVersion }

// raiseVersion follows each amendment, so the version rises in the entry that
// upgrades or removes the last member which held it back.
func (l *Layout) raiseVersion() {
	if len(l.Members) == 0 {
		return
	}
	lowest, highest := l.Members[0].Supports, l.Members[0].Supports
	for _, m := range l.Members {
		lowest, highest = min(lowest, m.Supports), max(highest, m.Supports)
	}
	// Nodes of version 1 can no longer take part once any other does, so they hold nothing back.
	l.ClusterVersion = max(l.ClusterVersion, lowest, min(highest, format.V2))
}
