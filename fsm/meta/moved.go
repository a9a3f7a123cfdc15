package meta

import "github.com/quoratemq/quorate/fsm/message"

// Vet is DecodeUnder.
var Vet = DecodeUnder

// These are in package message.
var ReadDestination = message.ReadDestination

// AppendDestination is Destination.Append.
func AppendDestination(dst []byte, d message.Destination) []byte { return d.Append(dst) }
