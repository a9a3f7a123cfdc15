// Package peers measures Quorate beside NATS JetStream and RabbitMQ. It is a
// module of its own, so that their libraries stay out of the broker's build.
//
// Invariants:
//
//   - Every system is three processes on loopback, and keeps three replicas on disk.
//   - One driver gives all of them the same load, and fails unless each message
//     arrives once and the queue is left empty.
//   - Runs are interleaved, so that a noisy minute does not fall on one system.
package peers
