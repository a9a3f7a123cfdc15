package client

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"time"
)

// unset marks a value whose default follows from other options.
const unset = -1

type config struct {
	dial           DialFunc
	user, password string
	onEvent        func(Event)
	brokers        brokerProperties
	security       security
	tls            *tls.Config // made from security

	clientID, presetClientID       string
	lockedClientID, sharedClientID bool

	behavior   AddressListBehavior
	reconnect  bool
	attempts   int
	iterations int           // 0 when not set
	interval   time.Duration // 0 for back-off

	connectTimeout, portMapperTimeout, closeTimeout time.Duration
	ackTimeout, asyncSendTimeout                    time.Duration
	pingInterval, pingTimeout                       time.Duration
	ignorePingTimeout                               bool

	flowLimit, flowThreshold, flowBytes int
	onDemand                            bool
	flowCount, maxBuffered              int
	limitBuffered                       bool
	windowCount, windowBytes            int
	pageSize                            int
	pageTimeout                         time.Duration

	sendWait, ackWait WaitMode
	forced            forcedHeaders
	jmsx              JMSXProperty

	handlerRetries       int
	handlerRetryInterval time.Duration
	handlerBatches       bool
}

func defaultConfig() config {
	return config{
		dial: new(net.Dialer).DialContext, user: "guest", password: "guest", onEvent: func(Event) {},
		reconnect: true, attempts: 1,
		connectTimeout: 5 * time.Second, portMapperTimeout: unset, closeTimeout: 10 * time.Second,
		asyncSendTimeout: 3 * time.Minute, pingInterval: 30 * time.Second, pingTimeout: 10 * time.Second,
		flowLimit: 1000, flowThreshold: 50, flowBytes: 64 << 20, flowCount: unset, maxBuffered: 1000,
		windowCount: 4096, windowBytes: 16 << 20, pageSize: 1000, pageTimeout: time.Minute,
		forced:         forcedHeaders{values: defaultSendConfig},
		handlerRetries: 1, handlerRetryInterval: 500 * time.Millisecond, handlerBatches: true,
	}
}

// resolve applies the options, and then computes what depends on several of them, so that their order matters only
// where two set the same thing.
func resolve(addressList string, options []Option) (c config, addresses []Address, err error) {
	c = defaultConfig()
	for _, option := range options {
		if err := option(&c); err != nil {
			return c, nil, err
		}
	}
	if c.lockedClientID && c.clientID != "" && c.clientID != c.presetClientID {
		return c, nil, invalid("the client ID cannot be set to %q: it is locked (imqDisableSetClientID)", c.clientID)
	}
	c.clientID = cmp.Or(c.clientID, c.presetClientID)
	c.sharedClientID = c.sharedClientID && c.clientID != ""
	if c.portMapperTimeout == unset {
		c.portMapperTimeout = c.connectTimeout
	}
	if c.ignorePingTimeout {
		c.pingTimeout = 0
	}
	if c.flowCount == unset {
		// Each time that the flow count is used up costs a round trip, and each consumer's own credit is already a
		// bound.
		if c.flowCount = 10_000; c.limitBuffered {
			c.flowCount = 100
		}
	}
	if c.limitBuffered && c.flowCount == 0 {
		return c, nil, invalid("a connection flow limit (imqConnectionFlowLimitEnabled) needs a flow count (imqConnectionFlowCount) above 0")
	}
	if c.tls, err = c.security.load(); err != nil {
		return c, nil, err
	}
	if len(splitAddressList(addressList)) == 0 {
		addressList = c.brokers.addressList()
	}
	addresses, err = ParseAddressList(addressList)
	return c, addresses, err
}

// Settings is what an address list and options amount to, as far as code that
// builds on a Conn needs to know. Later versions may add fields.
type Settings struct {
	Addresses []Address
	User      string
	ClientID  string

	// A listener follows these. See [WithHandlerRetries] and [WithHandlerBatches].
	HandlerRetries       int
	HandlerRetryInterval time.Duration
	HandlerBatches       bool

	config *config // behind a pointer, so that printing Settings shows no secret
}

// ResolveSettings checks the arguments of [Dial] without connecting. It reads the
// files that they name.
func ResolveSettings(addressList string, options ...Option) (Settings, error) {
	c, addresses, err := resolve(addressList, options)
	if err != nil {
		return Settings{}, err
	}
	return c.settings(addresses), nil
}

// Settings returns those that the Conn was dialled with.
func (c *Conn) Settings() Settings { return c.config.settings(slices.Clone(c.addresses.configured)) }

func (c *config) settings(addresses []Address) Settings {
	return Settings{
		Addresses: addresses, User: c.user, ClientID: c.clientID, config: c,
		HandlerRetries: c.handlerRetries, HandlerRetryInterval: c.handlerRetryInterval, HandlerBatches: c.handlerBatches,
	}
}

// Password returns the password of User.
func (s Settings) Password() string {
	if s.config == nil {
		return ""
	}
	return s.config.password
}

// TLSConfig returns a copy of the configuration for TLS to an address.
func (s Settings) TLSConfig(to Address) *tls.Config {
	if s.config == nil {
		return &tls.Config{ServerName: to.Host}
	}
	return s.config.tlsFor(to)
}
