// Package body converts messages between the form in which the broker stores them and the forms that others need.
//
// A message is stored in its sender's encoding; see message.Encoding. Text, bytes and object bodies are the same in all of
// them. In the JMS encoding, map and stream bodies are in Java serialization (see the package javaser), their items are
// message.Values, and a body of any kind may be compressed with zlib. In AMQP's they are the sender's body sections.
//
// Invariants:
//
//   - A consumer of the sender's encoding gets the sender's bytes. For any other, [Adapt] converts the message on delivery.
//   - A body that cannot be converted is given as bytes, with the reason. It is never emptied or dropped.
//   - A small body can grow a thousandfold when it is inflated or converted, so each such function takes a limit.
//   - The package has no state and imports none of the broker's libraries, so the Go client can use it.
//   - Bodies are converted at the edge, at the consumer's node or in a client. The state machine never looks inside one.
package body
