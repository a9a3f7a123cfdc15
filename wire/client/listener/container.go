package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

// DefaultFactory is the factory of a listener that names none. Until it is set,
// it connects to localhost:7676 with the defaults of [client.Dial].
const DefaultFactory = "default"

// An Option changes a [Container].
type Option func(*Container) error

// WithPool limits each factory's pool to so many connections, of which so many
// may be unused, for so long. The defaults are 10, 10 and 5 minutes. The most
// recently used is handed out and the least recently used closed. When all are in
// use, listeners share them.
func WithPool(connections, unused int, unusedTimeout time.Duration) Option {
	return func(c *Container) error {
		c.limits = poolLimits{connections, unused, unusedTimeout}
		return require(connections > 0 && unused >= 0 && unusedTimeout > 0,
			"a pool needs a positive number of connections and time-out, and cannot keep a negative number unused")
	}
}

// WithSessionReaping looks every reapTime for sessions that no worker has used
// for unusedTimeout, and closes them. If one is 0 it takes the other's value. By
// default, or if one is negative, a listener keeps the sessions of workers that
// have ended, for those to come.
func WithSessionReaping(reapTime, unusedTimeout time.Duration) Option {
	return func(c *Container) error {
		c.reapTime, c.unusedTimeout = reapTime, unusedTimeout
		return nil
	}
}

// WithEventHook has hook told of each [Event]. Workers call it side by side and
// wait for it, so it must be quick and must not stop a listener.
func WithEventHook(hook func(Event)) Option {
	return func(c *Container) error {
		c.onEvent = hook
		return require(hook != nil, "the event hook is nil")
	}
}

// Container runs listeners, which can be added and removed at any time.
type Container struct {
	limits                  poolLimits
	reapTime, unusedTimeout time.Duration
	onEvent                 func(Event)
	dial                    dialFunc
	watchers                sync.WaitGroup // the goroutines that close unused connections after their time-out

	mu        sync.Mutex
	factories map[string]*factory
	pools     map[poolKey]*pool
	listeners []*Listener
	closed    bool
}

type factory struct {
	addressList string
	options     []client.Option
}

// poolKey is equal for listeners that can use each other's connections.
type poolKey struct {
	factory              *factory
	properties, clientID string
	owner                *Listener // one that must not share
}

// NewContainer returns a container without listeners. It must be closed.
func NewContainer(options ...Option) (*Container, error) {
	c := &Container{
		limits:    poolLimits{connections: 10, unused: 10, unusedTimeout: 5 * time.Minute},
		onEvent:   func(Event) {},
		dial:      dialClient,
		factories: map[string]*factory{DefaultFactory: {}},
		pools:     make(map[poolKey]*pool),
	}
	for _, option := range options {
		if err := option(c); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// SetFactory names a way to connect, given as for [client.Dial], for the
// listeners that are added from now on.
//
// A connection that breaks tries each node once, unless the options say how
// often. If none answers, [Config.Reconnect] takes over. Replies and a handler's
// sends wait for the broker even if they are not persistent, unless
// [client.WithSendWait] says otherwise; their refusal then goes unreported.
func (c *Container) SetFactory(name, addressList string, options ...client.Option) error {
	if _, err := client.ResolveSettings(addressList, options...); err != nil {
		return fmt.Errorf("factory %q: %w", name, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.factories[name] = &factory{addressList, slices.Clone(options)}
	return nil
}

// Add returns a new listener, which does nothing until it is started. An error
// matches [client.ErrInvalid] or [client.ErrClosed].
func (c *Container) Add(config Config, handler Handler) (*Listener, error) {
	if err := cmp.Or(config.Validate(), require(handler != nil, "the handler is nil")); err != nil {
		return nil, err
	}
	config.Properties = maps.Clone(config.Properties)
	l := &Listener{container: c, config: config, handler: handler, minWorkers: config.Workers, maxWorkers: config.MaxWorkers}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, fmt.Errorf("the container is %w", client.ErrClosed)
	}
	if err := c.connect(l); err != nil {
		return nil, err
	}
	c.listeners = append(c.listeners, l)
	maps.DeleteFunc(c.pools, func(_ poolKey, p *pool) bool {
		return p.empty() && !slices.ContainsFunc(c.listeners, func(l *Listener) bool { return l.pool == p })
	})
	return l, nil
}

// connect gives l its pool.
func (c *Container) connect(l *Listener) (err error) {
	config := &l.config
	f := c.factories[config.Factory]
	if f == nil {
		return invalid("there is no factory %q, only %q", config.Factory, slices.Sorted(maps.Keys(c.factories)))
	}
	addressList := f.addressList
	if config.Properties["imqAddressList"] != "" {
		addressList = ""
	}
	options := slices.Concat([]client.Option{client.WithAddressListIterations(1), client.WithSendWait(client.WaitAlways)}, f.options)
	options = append(options, client.WithProperties(config.Properties))
	if config.ClientID != "" {
		options = append(options, client.WithClientID(config.ClientID))
	}
	if l.settings, err = client.ResolveSettings(addressList, options...); err != nil {
		return err
	}
	named := l.settings.ClientID != ""
	if config.Durable && !config.Shared && !named {
		return invalid("a durable subscription that is not shared needs a client_id")
	}

	key := poolKey{factory: f, properties: fmt.Sprintf("%q", config.Properties), clientID: l.settings.ClientID}
	if config.NoLocal && !named {
		key.owner = l // on a shared connection it would also miss what other listeners send
	}
	if c.pools[key] == nil {
		p := &pool{limits: c.limits, named: named, dialLock: make(chan struct{}, 1), watchers: &c.watchers}
		p.dial = func(ctx context.Context) (connection, error) { return c.dial(ctx, addressList, options) }
		if named { // only one connection can have the ID, and an unused one would keep other processes from using it
			p.limits.connections, p.limits.unused = 1, 0
		}
		c.pools[key] = p
	}
	l.pool = c.pools[key]
	return nil
}

// Remove stops a listener as [Listener.Stop] does, for good.
func (c *Container) Remove(ctx context.Context, l *Listener) error {
	if l.container != c {
		return invalid("the listener belongs to another container")
	}
	l.mu.Lock()
	l.removed = true
	l.mu.Unlock()
	err := l.Stop(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = slices.DeleteFunc(c.listeners, func(other *Listener) bool { return other == l })
	return err
}

// Shutdown removes all listeners side by side, as [Container.Remove] does, and
// then closes the connections.
func (c *Container) Shutdown(ctx context.Context) error {
	c.mu.Lock()
	c.closed = true
	listeners, pools := slices.Clone(c.listeners), slices.Collect(maps.Values(c.pools))
	c.mu.Unlock()

	errs := make([]error, len(listeners))
	var stopping sync.WaitGroup
	for i, l := range listeners {
		stopping.Go(func() { errs[i] = c.Remove(ctx, l) })
	}
	stopping.Wait()
	for _, p := range pools {
		p.retire(func(*pooled) bool { return true })
	}
	c.watchers.Wait()
	return errors.Join(errs...)
}

// Close is [Container.Shutdown] with no limit on the wait for running handlers.
func (c *Container) Close() error { return c.Shutdown(context.Background()) }
