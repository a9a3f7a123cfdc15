package transport

import (
	"errors"
	"fmt"
	"io"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// A connection opens with these steps, the dialler speaking first in each:
//
//	preamble  "QRTC", oldest version, newest version, 1 if secured
//	TLS 1.3   only if secured
//	hello     answered by a RefusedError, or by nil
//
// The versions are those of the cluster that the node can work with: from the
// one that it knows to be committed, up to the latest that its release supports.
const (
	magic        = "QRTC"
	preambleSize = len(magic) + 3
)

// Service says what a connection carries.
type Service uint8

// The services. Only Bootstrap is open to a node that has no cluster yet.
const (
	Bootstrap        Service = iota + 1 // calls by nodes that look for a cluster
	Gossip                              // memberlist's streams
	Raft                                // one Raft group
	PartitionSession                    // a node's session with one partition
	Calls                               // package rpc
	Backup                              // a copy of one Raft group, from its leader
)

// Route names the far end of a connection within a node.
type Route struct {
	Service Service
	Group   uint32 // for Raft, PartitionSession and Backup
	Replica uint64 // for Raft: the Number of the meta.ReplicaID
}

// Refusal is why a node turned a connection down.
type Refusal uint8

// The refusals.
const (
	WrongCluster Refusal = iota + 1 // the two nodes are not in one cluster
	WrongNode                       // another node listens at that address
	Unavailable                     // the node does not serve that route now
	WrongSecret                     // the two nodes do not have the same secret
	WrongVersion                    // the two nodes share no protocol version
)

// RefusedError is a failed handshake with a node that is running.
type RefusedError struct {
	Refusal Refusal
	Reason  string
}

func (e *RefusedError) Error() string { return e.Reason }

var errNotClusterPort = errors.New("the other end does not speak the cluster protocol")

func preamble(cluster format.Version, secured bool) []byte {
	return codec.AppendBool(append([]byte(magic), byte(cluster), byte(format.Latest)), secured)
}

// readPreamble returns a *RefusedError if the peer is a node that we cannot talk to.
func readPreamble(r io.Reader, cluster format.Version, secured bool) error {
	var b [preambleSize]byte
	if _, err := io.ReadFull(r, b[:]); err != nil {
		return err
	}
	oldest, newest, peerSecured := format.Version(b[len(magic)]), format.Version(b[len(magic)+1]), b[len(magic)+2] != 0
	switch {
	case string(b[:len(magic)]) != magic:
		return errNotClusterPort
	case newest == format.V1:
		return &RefusedError{WrongVersion, "that node runs a release of data format 1, which cannot work with later ones: stop all nodes, upgrade them, and start them again"}
	case newest < cluster:
		return &RefusedError{WrongVersion, fmt.Sprintf("that node is too old: the cluster has version %d, and its release supports only up to %d", cluster, newest)}
	case oldest > format.Latest:
		return &RefusedError{WrongVersion, fmt.Sprintf("this node is too old: the cluster has version %d, and this release supports only up to %d", oldest, format.Latest)}
	case peerSecured && !secured:
		return &RefusedError{WrongSecret, "that node has a cluster secret and this one has none"}
	case secured && !peerSecured:
		return &RefusedError{WrongSecret, "this node has a cluster secret and that one has none"}
	}
	return nil
}

type hello struct {
	Cluster  string // empty before the dialler has one
	From, To string // node IDs; an empty To accepts any node
	Route    Route
}
