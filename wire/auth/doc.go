// Package auth decides who a client is, for every protocol on the client port.
//
// Invariants:
//
//   - Only a slow hash of a password is stored, unless the operator asks for
//     OpenMQ's digest as well. No error or log line holds a password or a hash.
//   - A refusal does not tell, by its words or by its cost, whether the user exists.
//   - Logins take a bounded amount of memory and processor time, however many are tried.
//   - Guest is let in only while the cluster is known to have no users, and only
//     from the node's own machine.
package auth
