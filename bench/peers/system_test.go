//go:build linux

package peers

import (
	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
)

const nodes = 3

// system is a running cluster of one broker.
type system interface {
	// newQueue makes an empty queue, to which clients connect through its leader or through a follower.
	newQueue(name string, seat seat) queue
	pids() []int
}

type queue interface {
	loadgen.Target
	// depth is the messages that the broker still holds.
	depth() int
	remove()
}

// seat says where the clients connect.
type seat string

const (
	onLeader   seat = "leader"
	onFollower seat = "follower"
)

func (s seat) node(leader int) int {
	if s == onLeader {
		return leader
	}
	return (leader + 1) % nodes
}
