// Package frame reads and writes the frames of STOMP 1.0, 1.1 and 1.2, for a
// server or a client alike. It knows the syntax and nothing of what frames mean.
//
// Invariants:
//
//   - Reading takes memory in proportion to the bytes that have arrived, within
//     its Limits, whatever length a frame announces.
//   - No text in a header can end that header or its frame, in any version.
package frame

import (
	"slices"
	"strings"
)

// Version is a version of the protocol. The zero value is 1.0, whose syntax is
// also that of the frames that agree on a version.
type Version uint8

// The versions of STOMP.
const (
	V10 Version = iota
	V11
	V12
)

// Versions names every version, as the accept-version header does.
const Versions = "1.0,1.1,1.2"

func (v Version) String() string { return [...]string{"1.0", "1.1", "1.2"}[v] }

// Negotiate returns the highest known version in a list such as Versions.
func Negotiate(list string) (best Version, ok bool) {
	for name := range strings.SplitSeq(list, ",") {
		for v := best; v <= V12; v++ {
			if strings.TrimSpace(name) == v.String() {
				best, ok = v, true
			}
		}
	}
	return best, ok
}

// Command is a frame's first line.
type Command string

// The commands of a client.
const (
	Connect     Command = "CONNECT"
	Stomp       Command = "STOMP"
	Send        Command = "SEND"
	Subscribe   Command = "SUBSCRIBE"
	Unsubscribe Command = "UNSUBSCRIBE"
	Ack         Command = "ACK"
	Nack        Command = "NACK"
	Begin       Command = "BEGIN"
	Commit      Command = "COMMIT"
	Abort       Command = "ABORT"
	Disconnect  Command = "DISCONNECT"
)

// The commands of a server.
const (
	Connected Command = "CONNECTED"
	Message   Command = "MESSAGE"
	Receipt   Command = "RECEIPT"
	Error     Command = "ERROR"
)

var commands = [...]Command{
	Send, Ack, Message, Receipt, Nack, Begin, Commit, Abort, Subscribe, Unsubscribe, Connect, Stomp, Connected, Disconnect, Error,
}

// syntax returns the version whose rules a frame follows.
func (c Command) syntax(v Version) Version {
	if c == Connect || c == Stomp || c == Connected {
		return V10
	}
	return v
}

// ContentLength is the one header that the syntax depends on.
const ContentLength = "content-length"

// Header is a name and a value, free of escapes.
type Header struct{ Name, Value string }

// Frame is one frame. Of headers with the same name, the first counts.
type Frame struct {
	Command Command
	Headers []Header
	Body    []byte
}

// New returns a frame with the given header names and values, in pairs.
func New(command Command, pairs ...string) *Frame {
	f := &Frame{Command: command}
	for pair := range slices.Chunk(pairs, 2) {
		f.Add(pair[0], pair[1])
	}
	return f
}

// Add appends a header.
func (f *Frame) Add(name, value string) { f.Headers = append(f.Headers, Header{name, value}) }

// Lookup returns a header's value, and whether there is one.
func (f *Frame) Lookup(name string) (string, bool) {
	for i := range f.Headers {
		if f.Headers[i].Name == name {
			return f.Headers[i].Value, true
		}
	}
	return "", false
}

// Get returns a header's value, or "".
func (f *Frame) Get(name string) string {
	value, _ := f.Lookup(name)
	return value
}

// Delete removes every header with one of these names.
func (f *Frame) Delete(names ...string) {
	f.Headers = slices.DeleteFunc(f.Headers, func(h Header) bool { return slices.Contains(names, h.Name) })
}

// Set replaces the headers of this name by one at the end.
func (f *Frame) Set(name, value string) {
	f.Delete(name)
	f.Add(name, value)
}
