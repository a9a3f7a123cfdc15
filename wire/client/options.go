package client

import (
	"context"
	"math"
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

type config struct {
	dial           DialFunc
	user, password string
	clientID       string
	onEvent        func(Event)

	behavior   AddressListBehavior
	reconnect  bool
	attempts   int
	iterations int           // 0 when not set
	interval   time.Duration // 0 for back-off

	connectTimeout, closeTimeout time.Duration
	pingInterval, pingTimeout    time.Duration

	flowLimit, flowThreshold, flowBytes int
	windowCount, windowBytes            int
}

func newConfig(options []Option) (config, error) {
	c := config{
		dial: new(net.Dialer).DialContext, user: "guest", password: "guest", onEvent: func(Event) {},
		reconnect: true, attempts: 1,
		connectTimeout: 5 * time.Second, closeTimeout: 10 * time.Second,
		pingInterval: 30 * time.Second, pingTimeout: 10 * time.Second,
		flowLimit: 1000, flowThreshold: 50, flowBytes: 64 << 20,
		windowCount: 4096, windowBytes: 16 << 20,
	}
	for _, option := range options {
		if err := option(&c); err != nil {
			return c, err
		}
	}
	return c, nil
}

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
// (imqConfiguredClientID)
func WithClientID(id string) Option {
	return func(c *config) error { c.clientID = id; return nil }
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
// The default is 10 s; 0 is no limit. (imqPingAckTimeout)
func WithPingTimeout(timeout time.Duration) Option {
	return func(c *config) error {
		c.pingTimeout = timeout
		return require(timeout >= 0, "the ping timeout is negative")
	}
}

// WithConsumerFlowLimit sets how many messages a consumer fetches ahead. The
// default is 1,000. (imqConsumerFlowLimit)
func WithConsumerFlowLimit(messages int) Option {
	return func(c *config) error {
		c.flowLimit = messages
		return require(messages > 0 && messages <= math.MaxInt32, "the consumer flow limit must be from 1 to 2147483647")
	}
}

// WithConsumerFlowThreshold sets how empty, as a percentage of its limits, a
// consumer's buffer gets before it is refilled. The default is 50. (imqConsumerFlowThreshold)
func WithConsumerFlowThreshold(percent int) Option {
	return func(c *config) error {
		c.flowThreshold = percent
		return require(percent >= 0 && percent <= 100, "the consumer flow threshold must be from 0 to 100")
	}
}

// WithConsumerFlowBytes sets how many bytes a consumer aims to fetch ahead, and
// a browser to fetch at once. The default is 64 MiB. The protocol counts only
// messages, so they are asked for by the size of recent ones, and a sudden run
// of larger ones can overshoot.
func WithConsumerFlowBytes(bytes int) Option {
	return func(c *config) error {
		c.flowBytes = bytes
		return require(bytes > 0, "the consumer flow bytes must be positive")
	}
}

// WithSendWindow sets how many messages and bytes one producer may have
// unconfirmed before a send waits. The defaults are 4,096 and 16 MiB. A message
// larger than the window is sent alone.
func WithSendWindow(messages, bytes int) Option {
	return func(c *config) error {
		c.windowCount, c.windowBytes = messages, bytes
		return require(messages > 0 && bytes > 0, "the send window must be positive")
	}
}
