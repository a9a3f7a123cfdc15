package listener

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/quoratemq/quorate/wire/client"
)

// Unlimited lifts the limit on retries or errors.
const Unlimited = client.Unlimited

// workerLimit is as many sessions as a broker allows one connection.
const workerLimit = 4096

// Transactions says what a message's receipt commits with.
type Transactions string

// The kinds of transaction.
const (
	TransactionsNone  Transactions = "none"
	TransactionsLocal Transactions = "local" // the handler's sends and the reply
	TransactionsXA    Transactions = "xa"    // those, and all that the [Coordinator] enlists
)

// Acknowledgement says who acknowledges a message, and when.
type Acknowledgement string

// The ways to acknowledge.
const (
	AckAuto       Acknowledgement = "auto"       // the worker, after success, and it waits for the broker
	AckDupsOK     Acknowledgement = "dups-ok"    // the same without the wait
	AckClient     Acknowledgement = "client"     // the handler, with [Delivery.Ack], or else the message comes again
	AckTransacted Acknowledgement = "transacted" // a commit, as with [TransactionsLocal]
)

// CacheLevel says what a worker keeps from one poll to the next.
type CacheLevel string

// Each level also keeps what those before it do.
const (
	CacheNone       CacheLevel = "none" // the connection goes back to the pool
	CacheConnection CacheLevel = "connection"
	CacheSession    CacheLevel = "session"
	CacheConsumer   CacheLevel = "consumer"
	CacheProducer   CacheLevel = "producer"
	CacheAuto       CacheLevel = "auto" // the fastest, which is CacheProducer
)

var cacheLevels = []CacheLevel{CacheNone, CacheConnection, CacheSession, CacheConsumer, CacheProducer, CacheAuto}

func (c CacheLevel) keeps(what CacheLevel) bool {
	return slices.Index(cacheLevels, c) >= slices.Index(cacheLevels, what)
}

// Backoff is a pause that starts at Delay and grows by Factor, up to Max.
type Backoff struct {
	Delay  time.Duration
	Factor float64
	Max    time.Duration
}

// start returns a new series of pauses.
func (b Backoff) start() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: b.Delay, Multiplier: b.Factor, MaxInterval: b.Max}
}

// Config describes a listener. Start from [NewConfig] or [ParseURL], which fill
// in the defaults given here; later versions may add fields.
type Config struct {
	// Name stands in events. Empty means the destination.
	Name string

	// Factory names a factory of [Container.SetFactory]. The default is [DefaultFactory].
	Factory string
	// Properties are OpenMQ connection properties, which override the factory's.
	Properties map[string]string
	// ClientID overrides the factory's. Listeners with the same one, and the same
	// factory and Properties, share a connection.
	ClientID string

	Destination client.Destination
	Selector    string
	// Subscription names a topic subscription that is Durable, Shared or both.
	// Only a shared one can have more than one worker.
	Subscription    string
	Durable, Shared bool
	// NoLocal leaves out what the listener's own handler sends to the topic.
	NoLocal bool
	// ReplyTo takes the replies to messages that have no ReplyTo of their own.
	ReplyTo client.Destination

	Transactions    Transactions    // TransactionsNone
	Coordinator     Coordinator     // for TransactionsXA
	Acknowledgement Acknowledgement // AckAuto
	// RollbackOnFailure, the default, has a message come again if its handler
	// fails. False acknowledges first, so that a handler runs at most once.
	RollbackOnFailure bool

	// ReceiveTimeout is the length of a poll: 1 s. Negative waits for ever. 0 takes
	// what is there, and looks again after 10 ms.
	ReceiveTimeout time.Duration
	// HandlerTimeout ends the handler's context. The default, 0, is never.
	HandlerTimeout time.Duration
	// TransactionTimeout ends the handler's context and rolls back: 120 s. In a
	// listener with transactions, it must exceed the other two together.
	TransactionTimeout time.Duration

	// Workers always run: 1. While all are busy, more are added up to MaxWorkers.
	// Its default, 0, means Workers.
	Workers, MaxWorkers int
	// IdleLimit is how many empty polls in a row end an extra worker: 10.
	IdleLimit int
	// MessagesPerWorker replaces a worker and its session. The default, 0, is never.
	MessagesPerWorker int
	// Batch is the most messages that a worker fetches ahead. With the default, 1,
	// or with [client.WithHandlerBatches] off, it asks for one only when it is free.
	Batch int
	// ThrottleLowEqualsHigh refills a batch at once, and not when half is left.
	ThrottleLowEqualsHigh bool

	// Reconnect paces the attempts to start receiving: 100 ms, 2, 30 s.
	Reconnect Backoff
	// ReconnectInterval, if set, is a fixed pause in its place.
	ReconnectInterval time.Duration
	// RecoveryRetries is how many attempts may follow a failure before the
	// listener stops with [ErrGaveUp]: [Unlimited].
	RecoveryRetries int
	// RecoveryInterval is the least pause before each: 0.
	RecoveryInterval time.Duration

	// ConsumeErrorsBeforeDelay is how many receives in a row may fail on a live
	// connection before a worker pauses: 20.
	ConsumeErrorsBeforeDelay int
	// ConsumeErrorBackoff paces it from then on: 100 ms, 2, 30 s.
	ConsumeErrorBackoff Backoff
	// MaxConsumeErrors is how many in a row have the connection replaced: [Unlimited].
	MaxConsumeErrors int

	Cache CacheLevel // CacheAuto
	// These override [WithSessionReaping] unless they are 0. Negative turns it off.
	SessionReapTime, SessionUnusedTimeout time.Duration

	ContentType ContentTypeRules
	Hyphens     Hyphens // HyphensNone
}

// NewConfig returns the default settings for a listener on a destination.
func NewConfig(from client.Destination) Config {
	pauses := Backoff{Delay: 100 * time.Millisecond, Factor: 2, Max: 30 * time.Second}
	return Config{
		Factory: DefaultFactory, Destination: from,
		Transactions: TransactionsNone, Acknowledgement: AckAuto, RollbackOnFailure: true,
		ReceiveTimeout: time.Second, TransactionTimeout: 120 * time.Second,
		Workers: 1, IdleLimit: 10, Batch: 1,
		Reconnect: pauses, RecoveryRetries: Unlimited,
		ConsumeErrorsBeforeDelay: 20, ConsumeErrorBackoff: pauses, MaxConsumeErrors: Unlimited,
		Cache: CacheAuto, Hyphens: HyphensNone,
	}
}

// transactions is Transactions, given that AckTransacted asks for local ones.
func (c *Config) transactions() Transactions {
	if c.Transactions == TransactionsNone && c.Acknowledgement == AckTransacted {
		return TransactionsLocal
	}
	return c.Transactions
}

// nonDurableTopic reports whether the subscription ends with its last consumer.
func (c *Config) nonDurableTopic() bool { return c.Destination.IsTopic() && !c.Durable }

// Validate returns the first fault in c, as an error that matches
// [client.ErrInvalid] and names settings as [Config.Set] does.
func (c Config) Validate() error {
	if c.Destination.IsZero() || c.Cache == "" {
		return invalid("a Config needs a destination, and must come from NewConfig or ParseURL")
	}
	for _, s := range c.settings() {
		if err := s.set(s.key, fmt.Sprint(s.get())); err != nil {
			return err
		}
	}
	return cmp.Or(
		c.validateSubscription(), c.validateWorkers(c.Workers, c.MaxWorkers), c.validateTransactions(),
		require(c.Reconnect.Delay <= c.Reconnect.Max, "reconnect_delay must be positive, and at most reconnect_max_delay"),
		require(c.ConsumeErrorBackoff.Delay <= c.ConsumeErrorBackoff.Max, "consume_error_delay must be positive, and at most consume_error_max_delay"),
		require(c.ReceiveTimeout != 0 || c.Cache.keeps(CacheConsumer) && c.Transactions != TransactionsXA,
			"with a receive_timeout of 0, nothing would reach a consumer that is not cached or is in an XA transaction"),
	)
}

func (c *Config) validateSubscription() error {
	named := c.Durable || c.Shared
	_, err := client.ParseDestination(c.Destination.String())
	return cmp.Or(err,
		require(c.Destination.IsTopic() || !named && !c.NoLocal, "durable, shared and no_local are for topics, not queues"),
		require(named == (c.Subscription != ""), "a subscription has a name if, and only if, it is durable or shared"),
		require(!c.Shared || !c.NoLocal, "a shared subscription cannot be no_local"),
		require(!c.nonDurableTopic() || c.Cache.keeps(CacheConsumer),
			"with cache %q, a subscription that is not durable would miss messages between polls", c.Cache),
	)
}

func (c *Config) validateWorkers(least, most int) error {
	most = cmp.Or(most, least)
	return cmp.Or(
		require(least >= 1 && most <= workerLimit, "workers and max_workers must be from 1 to %d", workerLimit),
		require(most >= least, "max_workers is %d, which is less than the %d workers", most, least),
		require(most == 1 || c.Destination.IsQueue() || c.Shared, "a topic subscription has one worker unless it is shared"),
	)
}

func (c *Config) validateTransactions() error {
	xa := c.Transactions == TransactionsXA
	err := cmp.Or(
		require(xa == (c.Coordinator != nil), "XA transactions need a Coordinator, and nothing else uses one"),
		require(c.RollbackOnFailure || !xa && c.Acknowledgement != AckClient,
			"rollback_on_failure cannot be false with XA transactions or client acknowledgement"),
	)
	if err != nil || c.transactions() == TransactionsNone {
		return err
	}
	return cmp.Or(
		require(c.Acknowledgement == AckAuto || c.Acknowledgement == AckTransacted && !xa,
			"acknowledgement %q cannot be combined with transactions %q", c.Acknowledgement, c.Transactions),
		require(c.ReceiveTimeout >= 0, "with transactions, receive_timeout cannot be negative: it must stay below transaction_timeout"),
		require(c.ReceiveTimeout < c.TransactionTimeout-c.HandlerTimeout,
			"receive_timeout (%v) and handler_timeout (%v) together must stay below transaction_timeout (%v)",
			c.ReceiveTimeout, c.HandlerTimeout, c.TransactionTimeout),
	)
}

func require(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return invalid(format, args...)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", client.ErrInvalid, fmt.Sprintf(format, args...))
}
