package meta

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
)

// Vet is DecodeUnder.
var Vet = DecodeUnder

// These are in package message.
var ReadDestination = message.ReadDestination

// AppendDestination is Destination.Append.
func AppendDestination(dst []byte, d message.Destination) []byte { return d.Append(dst) }

func AppendMember(dst []byte, m Member) []byte       { return codec.Append(dst, m.code) }
func ReadMember(r *codec.Reader) (m Member)          { r.Fields(m.code); return m }
func AppendReplicaID(dst []byte, m ReplicaID) []byte { return codec.Append(dst, m.code) }
func ReadReplicaID(r *codec.Reader) (m ReplicaID)    { r.Fields(m.code); return m }
