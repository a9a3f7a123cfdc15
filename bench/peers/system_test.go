//go:build linux

package peers

import (
	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
)

const nodes = 3

// system is a running cluster of one broker.
type system interface {
	// newQueue makes an empty queue, to which clients connect through its leader or through a follower.
	newQueue(name string, at clientNode) queue
	pids() []int
}

type queue interface {
	loadgen.Target
	// depth is the messages that the broker still holds.
	depth() int
	remove()
}

// clientNode says where the clients connect.
type clientNode string

const (
	onLeader   clientNode = "leader"
	onFollower clientNode = "follower"
)

func (s clientNode) node(leader int) int {
	if s == onLeader {
		return leader
	}
	return (leader + 1) % nodes
}
