// Package listener runs a handler over a queue or topic, as an application
// server runs a message-driven bean.
//
// A [Container] holds named connection factories and a pool of connections for
// each. A [Listener] in it has workers, each with a session of its own, that
// receive a message, call the [Handler], send its reply and acknowledge. All
// types but [Config] are safe for concurrent use.
//
// # Guarantees
//
// A message is acknowledged only after its handler has succeeded and its reply
// is confirmed, so after a crash the handler may see it again. With
// [TransactionsLocal] the receipt, the handler's sends and the reply take effect
// together and once, however often the handler runs. [Config.RollbackOnFailure]
// and [AckClient] move the acknowledgement earlier.
//
// A listener that stops lets its running handlers finish, and gives back what it
// had fetched ahead. No goroutine outlives [Container.Close].
package listener

// Inside, a run lasts from Start to Stop. It is a series of generations of workers, one for each connection.
// Listener.mu guards the state of the listener, its run and its generation. It is never held across I/O, a handler or
// the event hook.
