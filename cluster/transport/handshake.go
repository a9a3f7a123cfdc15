package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// A connection opens with these steps, the dialler speaking first in each:
//
//	preamble  "QRTC", oldest version, newest version, 1 if secured
//	TLS 1.3   only if secured
//	hello     one frame; answered by one frame with a Refusal and a sentence
//
// The versions are those of the cluster that the node can work with: from the
// one that it knows to be committed, up to the latest that its release supports.
//
// A frame is a 32-bit big-endian length and that many bytes. Bytes after the
// known fields of a hello or its answer are ignored, so fields can be added.
const (
	magic        = "QRTC"
	preambleSize = len(magic) + 3
	maxHelloSize = 4 << 10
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
	accepted     Refusal = iota
	WrongCluster         // the two nodes are not in one cluster
	WrongNode            // another node listens at that address
	Unavailable          // the node does not serve that route now
	WrongSecret          // the two nodes do not have the same secret
	WrongVersion         // the two nodes share no protocol version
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
	cluster  string // empty before the dialler has one
	from, to string // node IDs; an empty to accepts any node
	route    Route
}

func (h hello) encode() []byte {
	dst := codec.AppendString(nil, h.cluster)
	dst = codec.AppendString(dst, h.from)
	dst = codec.AppendString(dst, h.to)
	return codec.AppendUint(codec.AppendUint(append(dst, byte(h.route.Service)), uint64(h.route.Group)), h.route.Replica)
}

func readHello(conn io.Reader) (hello, error) {
	data, err := readFrame(conn, maxHelloSize)
	if err != nil {
		return hello{}, err
	}
	r := codec.NewReader(data)
	h := hello{cluster: r.Text(), from: r.Text(), to: r.Text(), route: Route{Service(r.Byte()), r.Uint32(), r.Uint()}}
	return h, r.Err()
}

func writeAnswer(conn io.Writer, refused *RefusedError) error {
	if refused == nil {
		refused = &RefusedError{Refusal: accepted}
	}
	return writeFrame(conn, codec.AppendString([]byte{byte(refused.Refusal)}, refused.Reason))
}

func readAnswer(conn io.Reader) error {
	data, err := readFrame(conn, maxHelloSize)
	if err != nil {
		return err
	}
	r := codec.NewReader(data)
	refusal, reason := Refusal(r.Byte()), r.Text()
	if r.Err() != nil || refusal == accepted {
		return r.Err()
	}
	return &RefusedError{refusal, reason}
}

func writeFrame(w io.Writer, data []byte) error {
	frame := net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(data))), data}
	_, err := frame.WriteTo(w)
	return err
}

// readFrame reads nothing past the frame, so the connection can be handed on.
func readFrame(r io.Reader, limit int) ([]byte, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[:])
	if int64(size) > int64(limit) {
		return nil, fmt.Errorf("a frame of %d bytes exceeds the limit of %d", size, limit)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	return data, nil
}
