// Package body converts message bodies between the form in which the broker stores them and the forms that others need.
//
// Text, bytes and object bodies are stored as they are. Map and stream bodies are stored in Java serialization (see the
// package javaser), and their items are message.Values. A body of any kind may be compressed with zlib.
//
// Invariants:
//
//   - A small body can grow a thousandfold when it is inflated or converted, so each such function takes a limit.
//   - The package has no state and imports none of the broker's libraries, so the Go client can use it.
//   - Bodies are converted at the edge, by a front end or a client. The state machine never looks inside one.
package body
