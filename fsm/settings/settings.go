// Package settings defines what can be set on a destination.
//
// Settings is the typed, complete form that the broker obeys. Values is the
// sparse form that an entry or a wildcard policy holds, and Resolve turns the
// one into the other. Descriptors is the one table from which files, commands,
// the API and the manual learn the keys.
//
// Like all of fsm it is pure. A descriptor's tag and default are part of the
// stored formats and never change. The slices in a Settings are shared between
// copies, so nobody writes to them.
package settings

import (
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

const (
	// DefaultPartition names the pool.
	DefaultPartition = "default"
	// Unlimited is the RedeliveryLimit that never dead-letters.
	Unlimited = -1
	// MessageIDKey is the DuplicateKey that means the message's ID.
	MessageIDKey = "JMSMessageID"
	// LargestMessage is the default of MaxMessageSize, and its ceiling.
	LargestMessage = 64 << 20
)

// DeadMessageQueue is where failed and expired messages go by default.
var DeadMessageQueue = message.Destination{Kind: message.Queue, Name: "mq.sys.dmq"}

// WhenFull says what a send to a full destination does.
type WhenFull uint8

// The choices of when_full.
const (
	Reject WhenFull = iota
	Block
	DropOldest
)

// Dispatch says how messages are shared among consumers.
type Dispatch uint8

// The choices of dispatch.
const (
	RoundRobin Dispatch = iota
	Exclusive
)

// Detection says when duplicates are looked for.
type Detection uint8

// The choices of duplicate_detection.
const (
	Optimistic Detection = iota
	Pessimistic
	NoDetection
)

// Settings are all the settings of one destination. A limit or a time-out of
// zero is none.
type Settings struct {
	Aliases   []string // sorted
	Partition string
	InMemory  bool

	MaxDepth       int64
	MaxBytes       int64
	WhenFull       WhenFull
	MaxMessageSize int64

	MaxInMemory    int64 // bodies; zero leaves it to the node's budget
	StoreTransient bool
	IdleTimeout    time.Duration
	Compress       bool

	RedeliveryLimit      int64 // zero never redelivers; or Unlimited
	RedeliveryDelay      time.Duration
	RedeliveryMultiplier float64
	RedeliveryMaxDelay   time.Duration
	DeadLetter           message.Destination // zero drops
	ExpiryDestination    message.Destination // zero drops

	AckTimeout        time.Duration
	MaxUnacked        int64
	InOrder           bool
	ConsumerFlowLimit int64
	Dispatch          Dispatch
	Suspended         bool

	DuplicateKey       string // empty, MessageIDKey or a property's name
	DuplicateDetection Detection
	DuplicateWindow    time.Duration
	DuplicateMaxKeys   int64

	RecoveryRetries    int64
	CounterHistoryDays int64

	Roles    Roles
	PushTo   []Route
	PullFrom []Route
}

// Default returns the settings of an ordinary destination on which nothing is set.
func Default() Settings {
	return Settings{
		Partition:            DefaultPartition,
		MaxMessageSize:       LargestMessage,
		StoreTransient:       true,
		IdleTimeout:          time.Minute,
		RedeliveryLimit:      20,
		RedeliveryMultiplier: 1,
		RedeliveryMaxDelay:   time.Hour,
		DeadLetter:           DeadMessageQueue,
		ExpiryDestination:    DeadMessageQueue,
		ConsumerFlowLimit:    1000,
		DuplicateWindow:      time.Hour,
		DuplicateMaxKeys:     10_000_000,
		RecoveryRetries:      10,
		CounterHistoryDays:   7,
	}
}

// DefaultFor is Default, except that the dead message queue is capped and has
// nowhere further to send its own failures.
func DefaultFor(d message.Destination) Settings {
	s := Default()
	if d == DeadMessageQueue {
		s.MaxDepth, s.MaxBytes, s.RedeliveryLimit = 1_000_000, 1<<30, Unlimited
	}
	return s
}

// Equal reports whether every setting is the same in both.
func (s *Settings) Equal(other *Settings) bool {
	for i := range table {
		if !table[i].field.equal(s, other) {
			return false
		}
	}
	return true
}
