// Package session holds the rules of JMS, in no protocol's shape. A front end translates
// its packets into calls on these types, and keeps its own maps from wire IDs to them:
//
//	Broker              the connections of one node
//	  Connection        one client; Settle ends its deliveries
//	    Session         an acknowledgement mode, which can be stopped and started
//	      Sender        stores messages in one destination
//	      Receiver      gets deliveries, each with a Tag, as far as its Credit allows
//	      Transaction   sends and settlements that take effect together
//	    XA              transactions that an outside manager decides
//	    Browser         reads a queue without consuming
//
// A send goes from Sender.Send through sendPath to the pipeline, which has a route.Channel
// to each partition's leader. A delivery comes back on that channel to Receiver.arrive,
// waits for credit, and leaves through the function that was given to NewReceiver.
//
// All methods are safe for concurrent use. Those without a context do not block, and take
// effect in the order called. Those with one wait for the cluster, for RequestTimeout at
// most. Sender.Send and Transaction.Commit say where they are exceptions.
//
// One mutex, in the pipeline, guards a connection and all its parts. Exported methods take it,
// and so do unexported ones that have a context; the rest need it held, unless they say otherwise.
// Nobody releases a lock that its caller took: a call that waits is a series of locked steps.
//
// Invariants:
//
//   - Success is reported only for what a majority has committed. Work inside a
//     transaction is the exception: it waits in this node's memory until commit.
//   - Callbacks run with the connection's lock held: a Client's functions, a Done, and a
//     receiver's deliver function. They must not block, and must not call into the connection.
//   - An outcome that cannot be known is never reported. The connection is
//     dropped instead, and the call returns ErrUnknown.
//   - What a connection has waiting, in either direction, is bounded in bytes,
//     and so are the deliveries of all connections together.
//   - Rights are checked here, on the real destination, by the node's latest
//     catalog. What a user may no longer do stops on connections that are open.
package session
