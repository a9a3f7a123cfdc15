package client

import (
	"context"
	"net"
	"time"
)

// An Option changes how [Dial] connects or how its Conn behaves. Where OpenMQ has
// a connection property for the same thing, the option's comment names it.
type Option func(*config) error

// Unlimited lifts the limit on attempts or iterations.
const Unlimited = -1

// AddressListBehavior says where in the address list a connection starts.
type AddressListBehavior uint8

// Both go on from their first address in the order of the list.
const (
	PriorityOrder AddressListBehavior = iota // start at the first address
	RandomOrder                              // start at a random one
)

// DialFunc opens a socket, as [net.Dialer.DialContext] does. It must return when ctx ends.
type DialFunc func(ctx context.Context, network, hostPort string) (net.Conn, error)

func require(ok bool, rule string) error {
	if ok {
		return nil
	}
	return invalid("%s", rule)
}

// WithCredentials sets the login. The default is guest, guest.
// (imqDefaultUsername, imqDefaultPassword)
func WithCredentials(user, password string) Option {
	return func(c *config) error {
		c.user, c.password = user, password
		return require(len(user) <= 1<<14 && len(password) <= 1<<14, "the user name or password is longer than 16 KiB")
	}
}

// WithClientID names the connection, which an unshared durable subscription
// needs. Dial fails with [ErrInUse] if another connection has the ID.
func WithClientID(id string) Option {
	return func(c *config) error { c.clientID = id; return nil }
}

// WithPresetClientID sets the client ID that applies unless [WithClientID] gives
// another. (imqConfiguredClientID)
func WithPresetClientID(id string) Option {
	return func(c *config) error { c.presetClientID = id; return nil }
}

// WithLockedClientID makes Dial refuse a [WithClientID] that differs from the
// preset. (imqDisableSetClientID)
func WithLockedClientID(locked bool) Option {
	return func(c *config) error { c.lockedClientID = locked; return nil }
}

// WithSharedClientID lets connections that all set it have one client ID. Their
// consumers of one durable subscription, or of one topic with one selector, then
// divide its messages. (imqEnableSharedClientID)
func WithSharedClientID(shared bool) Option {
	return func(c *config) error { c.sharedClientID = shared; return nil }
}

// WithDialer sets the function that opens every socket. (imqConnectionHandler)
func WithDialer(dial DialFunc) Option {
	return func(c *config) error {
		c.dial = dial
		return require(dial != nil, "the dialer is nil")
	}
}

// WithEventHook has hook told of each [Event], one at a time and in order. The
// Conn waits for it, so it must be quick and must not call the Conn's methods.
func WithEventHook(hook func(Event)) Option {
	return func(c *config) error {
		c.onEvent = hook
		return require(hook != nil, "the event hook is nil")
	}
}

// WithAddressListBehavior sets which address is tried first. The default is
// [PriorityOrder]. (imqAddressListBehavior)
func WithAddressListBehavior(behavior AddressListBehavior) Option {
	return func(c *config) error {
		c.behavior = behavior
		return require(behavior <= RandomOrder, "the address list behavior must be PriorityOrder or RandomOrder")
	}
}

// WithAddressListIterations limits the passes over the address list in any one
// connect or reconnect. Without it, reconnects have no limit, and Dial makes one
// pass unless a node reports [ErrNoQuorum] or [ErrDraining]. (imqAddressListIterations)
func WithAddressListIterations(passes int) Option {
	return func(c *config) error {
		c.iterations = passes
		return require(passes > 0 || passes == Unlimited, "address list iterations must be positive or Unlimited")
	}
}

// WithReconnect says whether a broken socket is replaced. The default is true;
// with false, the first break ends the Conn. (imqReconnectEnabled)
func WithReconnect(enabled bool) Option {
	return func(c *config) error { c.reconnect = enabled; return nil }
}

// WithReconnectAttempts sets how often each address is tried before the next.
// The default is 1. (imqReconnectAttempts)
func WithReconnectAttempts(tries int) Option {
	return func(c *config) error {
		c.attempts = tries
		return require(tries > 0 || tries == Unlimited, "reconnect attempts must be positive or Unlimited")
	}
}

// WithReconnectInterval sets a fixed pause after each failed attempt. By default
// the next address is tried at once, and the pause before an address is tried
// again grows, with jitter, from 25 ms to 1 s. (imqReconnectInterval)
func WithReconnectInterval(pause time.Duration) Option {
	return func(c *config) error {
		c.interval = pause
		return require(pause > 0, "the reconnect interval must be positive")
	}
}

// WithConnectTimeout bounds the wait for one address to answer, and again the
// wait for the login there. The default is 5 s; 0 is no limit. (imqSocketConnectTimeout)
func WithConnectTimeout(timeout time.Duration) Option {
	return func(c *config) error {
		c.connectTimeout = timeout
		return require(timeout >= 0, "the connect timeout is negative")
	}
}

// WithPortMapperTimeout bounds the wait for a port mapper's answer. The default
// is the connect timeout; 0 is no limit. (imqPortMapperSoTimeout)
func WithPortMapperTimeout(timeout time.Duration) Option {
	return func(c *config) error {
		c.portMapperTimeout = timeout
		return require(timeout >= 0, "the port mapper timeout is negative")
	}
}

// WithAckTimeout bounds each wait for the broker's reply to a request, a Send or
// an acknowledgement. The call then fails with [ErrTimeout], as it would if its
// context ended. The default, 0, is no limit. (imqAckTimeout)
func WithAckTimeout(timeout time.Duration) Option {
	return func(c *config) error {
		c.ackTimeout = timeout
		return require(timeout >= 0, "the acknowledgement timeout is negative")
	}
}

// WithAsyncSendTimeout bounds [Producer.Flush], and [Confirmation.Wait] for a
// send. They then fail with [ErrTimeout] and [ErrOutcomeUnknown], and the sends
// go on. The default is 3 minutes. (imqAsyncSendCompletionWaitTimeout)
func WithAsyncSendTimeout(timeout time.Duration) Option {
	return func(c *config) error {
		c.asyncSendTimeout = timeout
		return require(timeout > 0, "the asynchronous send timeout must be positive")
	}
}

// WithCloseTimeout bounds how long any Close waits for the broker. The default is 10 s.
func WithCloseTimeout(timeout time.Duration) Option {
	return func(c *config) error {
		c.closeTimeout = timeout
		return require(timeout > 0, "the close timeout must be positive")
	}
}

// WithPingInterval sets how long the broker may be silent before it is pinged.
// The default is 30 s; 0 turns pings off. While a reply is awaited, a ping goes
// out after at most 2 s of silence. (imqPingInterval)
func WithPingInterval(interval time.Duration) Option {
	return func(c *config) error {
		c.pingInterval = interval
		return require(interval >= 0, "the ping interval is negative")
	}
}

// WithPingTimeout sets how long after a ping a silent socket counts as broken.
// The default is 10 s; 0 is no limit. (imqPingAckTimeout, imqAbortOnPingAckTimeout)
func WithPingTimeout(timeout time.Duration) Option {
	return func(c *config) error {
		c.pingTimeout, c.ignorePingTimeout = timeout, false
		return require(timeout >= 0, "the ping timeout is negative")
	}
}
