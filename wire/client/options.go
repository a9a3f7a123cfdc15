package client

import (
	"cmp"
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

// newOption returns an Option that calls set, and fails if one of the checks of its arguments has failed.
func newOption(set func(*config), checks ...error) Option {
	return func(c *config) error {
		set(c)
		return cmp.Or(checks...)
	}
}

func require(ok bool, rule string) error {
	if ok {
		return nil
	}
	return invalid("%s", rule)
}

func positive[T ~int | ~int64](what string, n T) error {
	return require(n > 0, what+" must be positive")
}

func notNegative[T ~int | ~int64](what string, n T) error {
	return require(n >= 0, what+" is negative")
}

func positiveOrUnlimited(what string, n int) error {
	return require(n > 0 || n == Unlimited, what+" must be positive or Unlimited")
}

func inRange(what string, n, lowest, highest int) error {
	if n < lowest || n > highest {
		return invalid("%s must be from %d to %d", what, lowest, highest)
	}
	return nil
}

// WithCredentials sets the login. The default is guest, guest.
// (imqDefaultUsername, imqDefaultPassword)
func WithCredentials(user, password string) Option {
	return newOption(func(c *config) { c.user, c.password = user, password },
		require(len(user) <= 1<<14 && len(password) <= 1<<14, "the user name or password is longer than 16 KiB"))
}

// WithClientID names the connection, which an unshared durable subscription
// needs. Dial fails with [ErrInUse] if another connection has the ID.
func WithClientID(id string) Option {
	return newOption(func(c *config) { c.clientID = id })
}

// WithPresetClientID sets the client ID that applies unless [WithClientID] gives
// another. (imqConfiguredClientID)
func WithPresetClientID(id string) Option {
	return newOption(func(c *config) { c.presetClientID = id })
}

// WithLockedClientID makes Dial refuse a [WithClientID] that differs from the
// preset. (imqDisableSetClientID)
func WithLockedClientID(locked bool) Option {
	return newOption(func(c *config) { c.lockedClientID = locked })
}

// WithSharedClientID lets connections that all set it have one client ID. Their
// consumers of one durable subscription, or of one topic with one selector, then
// divide its messages. (imqEnableSharedClientID)
func WithSharedClientID(shared bool) Option {
	return newOption(func(c *config) { c.sharedClientID = shared })
}

// WithDialer sets the function that opens every socket. (imqConnectionHandler)
func WithDialer(dial DialFunc) Option {
	return newOption(func(c *config) { c.dial = dial }, require(dial != nil, "the dialer is nil"))
}

// WithEventHook has hook told of each [Event], one at a time and in order. The
// Conn waits for it, so it must be quick and must not call the Conn's methods.
func WithEventHook(hook func(Event)) Option {
	return newOption(func(c *config) { c.onEvent = hook }, require(hook != nil, "the event hook is nil"))
}

// WithAddressListBehavior sets which address is tried first. The default is
// [PriorityOrder]. (imqAddressListBehavior)
func WithAddressListBehavior(behavior AddressListBehavior) Option {
	return newOption(func(c *config) { c.behavior = behavior },
		require(behavior <= RandomOrder, "the address list behavior must be PriorityOrder or RandomOrder"))
}

// WithAddressListIterations limits the passes over the address list in any one
// connect or reconnect. Without it, reconnects have no limit, and Dial makes one
// pass unless a node reports [ErrNoQuorum] or [ErrDraining]. (imqAddressListIterations)
func WithAddressListIterations(passes int) Option {
	return newOption(func(c *config) { c.iterations = passes }, positiveOrUnlimited("address list iterations", passes))
}

// WithReconnect says whether a broken socket is replaced. The default is true;
// with false, the first break ends the Conn. (imqReconnectEnabled)
func WithReconnect(enabled bool) Option {
	return newOption(func(c *config) { c.reconnect = enabled })
}

// WithReconnectAttempts sets how often each address is tried before the next.
// The default is 1. (imqReconnectAttempts)
func WithReconnectAttempts(tries int) Option {
	return newOption(func(c *config) { c.attempts = tries }, positiveOrUnlimited("reconnect attempts", tries))
}

// WithReconnectInterval sets a fixed pause after each failed attempt. By default
// the next address is tried at once, and the pause before an address is tried
// again grows, with jitter, from 25 ms to 1 s. (imqReconnectInterval)
func WithReconnectInterval(pause time.Duration) Option {
	return newOption(func(c *config) { c.interval = pause }, positive("the reconnect interval", pause))
}

// WithConnectTimeout bounds the wait for one address to answer, and again the
// wait for the login there. The default is 5 s; 0 is no limit. (imqSocketConnectTimeout)
func WithConnectTimeout(timeout time.Duration) Option {
	return newOption(func(c *config) { c.connectTimeout = timeout }, notNegative("the connect timeout", timeout))
}

// WithPortMapperTimeout bounds the wait for a port mapper's answer. The default
// is the connect timeout; 0 is no limit. (imqPortMapperSoTimeout)
func WithPortMapperTimeout(timeout time.Duration) Option {
	return newOption(func(c *config) { c.portMapperTimeout = timeout }, notNegative("the port mapper timeout", timeout))
}

// WithAckTimeout bounds each wait for the broker's reply to a request, a Send or
// an acknowledgement. The call then fails with [ErrTimeout], as it would if its
// context ended. The default, 0, is no limit. (imqAckTimeout)
func WithAckTimeout(timeout time.Duration) Option {
	return newOption(func(c *config) { c.ackTimeout = timeout }, notNegative("the acknowledgement timeout", timeout))
}

// WithAsyncSendTimeout bounds [Producer.Flush], and [Confirmation.Wait] for a
// send. They then fail with [ErrTimeout] and [ErrOutcomeUnknown], and the sends
// go on. The default is 3 minutes. (imqAsyncSendCompletionWaitTimeout)
func WithAsyncSendTimeout(timeout time.Duration) Option {
	return newOption(func(c *config) { c.asyncSendTimeout = timeout }, positive("the asynchronous send timeout", timeout))
}

// WithCloseTimeout bounds how long any Close waits for the broker. The default is 10 s.
func WithCloseTimeout(timeout time.Duration) Option {
	return newOption(func(c *config) { c.closeTimeout = timeout }, positive("the close timeout", timeout))
}

// WithPingInterval sets how long the broker may be silent before it is pinged.
// The default is 30 s; 0 turns pings off. While a reply is awaited, a ping goes
// out after at most 2 s of silence. (imqPingInterval)
func WithPingInterval(interval time.Duration) Option {
	return newOption(func(c *config) { c.pingInterval = interval }, notNegative("the ping interval", interval))
}

// WithPingTimeout sets how long after a ping a silent socket counts as broken.
// The default is 10 s; 0 is no limit. (imqPingAckTimeout, imqAbortOnPingAckTimeout)
func WithPingTimeout(timeout time.Duration) Option {
	return newOption(func(c *config) { c.pingTimeout, c.ignorePingTimeout = timeout, false }, notNegative("the ping timeout", timeout))
}
