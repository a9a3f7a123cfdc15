package settings

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

// Kind tells a user interface or a file reader what sort of text a setting takes.
type Kind string

// The kinds of setting. Every value has one text form, whatever its kind.
const (
	KindBool        Kind = "bool"        // true
	KindCount       Kind = "count"       // 1000, or one of the Choices
	KindSize        Kind = "size"        // 64MiB, or one of the Choices
	KindDuration    Kind = "duration"    // 30s, or one of the Choices
	KindNumber      Kind = "number"      // 1.5
	KindChoice      Kind = "choice"      // one of the Choices
	KindName        Kind = "name"        // a name, or one of the Choices
	KindDestination Kind = "destination" // queue:a, or one of the Choices
	KindList        Kind = "list"        // a,b
	KindRoles       Kind = "roles"       // billing=read+write,audit=read
)

// Descriptor describes one setting.
type Descriptor struct {
	Key     string
	Kind    Kind
	Choices []string // the words that it takes
	Meaning string
	KnownAs string // its names in other brokers
	// EntryOnly is set if a wildcard policy cannot have it.
	EntryOnly bool

	tag   uint8
	field field
}

// Default returns the text of the setting's default.
func (d Descriptor) Default() string { return d.Format(&defaults) }

// Format returns the setting's value in s, as text that Values.Set reads back.
func (d Descriptor) Format(s *Settings) string { return d.field.format(s) }

// Descriptors returns every setting, in the manual's order.
func Descriptors() []Descriptor { return slices.Clone(table) }

// Lookup finds a setting by its key. The error names the nearest valid key.
func Lookup(key string) (Descriptor, error) {
	keys := make([]string, len(table))
	for i, d := range table {
		if d.Key == key {
			return d, nil
		}
		keys[i] = d.Key
	}
	return Descriptor{}, fmt.Errorf("there is no setting %q; the nearest is %q", key, Nearest(key, keys))
}

var defaults = Default()

const most = math.MaxInt64

var table = []Descriptor{
	describe(1, "aliases", aliases, func(s *Settings) *[]string { return &s.Aliases },
		"Further names that reach the same destination.",
		"EAServer Queue ID; JBossMQ JNDIName").entryOnly(),
	describe(2, "partition", partitionName, func(s *Settings) *string { return &s.Partition },
		"The partition that serves it; default is the pool. A change is refused unless the destination is empty.",
		"EAServer Cluster Partition, Data Source, Database Table; JBossMQ DestinationManager"),
	describe(3, "max_depth", count(1, most, word{"none", 0}), func(s *Settings) *int64 { return &s.MaxDepth },
		"The most messages that it holds.",
		"JBossMQ MaxDepth"),
	describe(4, "max_bytes", size(1, most, word{"none", 0}), func(s *Settings) *int64 { return &s.MaxBytes },
		"The most bytes of messages that it holds.",
		""),
	describe(5, "when_full", choice[WhenFull]("reject", "block", "drop_oldest"), func(s *Settings) *WhenFull { return &s.WhenFull },
		"At a limit: refuse the send, slow the producer, or dead-letter the oldest message.",
		""),
	describe(6, "max_message_size", size(1, LargestMessage), func(s *Settings) *int64 { return &s.MaxMessageSize },
		"A larger message is refused.",
		""),
	describe(7, "in_memory", boolean, func(s *Settings) *bool { return &s.InMemory },
		"Messages live on one node, touch no disk and are lost with it; the destination then reappears, empty, on another.",
		"JBossMQ InMemory"),
	describe(8, "max_in_memory", count(1, most, word{"none", 0}), func(s *Settings) *int64 { return &s.MaxInMemory },
		"The most bodies cached for it, within the node's budget; the rest are read from disk.",
		"EAServer Maximum Messages In Memory"),
	describe(9, "store_transient", boolean, func(s *Settings) *bool { return &s.StoreTransient },
		"If false, non-persistent messages beyond max_in_memory, or left at idle_timeout, are dropped and counted.",
		"EAServer Store Transient Messages"),
	describe(10, "idle_timeout", duration(0, "never"), func(s *Settings) *time.Duration { return &s.IdleTimeout },
		"With no client for this long, its cached bodies are released.",
		"EAServer Idle Connection Timeout"),
	describe(11, "compress", boolean, func(s *Settings) *bool { return &s.Compress },
		"Bodies are stored and replicated with zstd, where that saves space. Up to 2 KiB, a quicker form is kept if it saves a third.",
		"EAServer Compress Stored Messages"),
	describe(12, "redelivery_limit", count(0, math.MaxInt32, word{"unlimited", Unlimited}), func(s *Settings) *int64 { return &s.RedeliveryLimit },
		"Redeliveries after failure before a message is dead-lettered; 0 never redelivers.",
		"JBossMQ RedeliveryLimit"),
	describe(13, "redelivery_delay", duration(0, ""), func(s *Settings) *time.Duration { return &s.RedeliveryDelay },
		"The wait before a failed message comes again.",
		"JBossMQ RedeliveryDelay"),
	describe(14, "redelivery_multiplier", factor, func(s *Settings) *float64 { return &s.RedeliveryMultiplier },
		"Each further failure multiplies the wait by this.",
		""),
	describe(15, "redelivery_max_delay", duration(time.Millisecond, ""), func(s *Settings) *time.Duration { return &s.RedeliveryMaxDelay },
		"The longest that the wait grows.",
		""),
	describe(16, "dead_letter", target, func(s *Settings) *message.Destination { return &s.DeadLetter },
		"Where a message goes after its last failure, or drop.",
		"OpenMQ DMQ; JBossMQ DLQ"),
	describe(17, "expiry_destination", target, func(s *Settings) *message.Destination { return &s.ExpiryDestination },
		"Where an expired message goes, or drop.",
		"JBossMQ ExpiryDestination"),
	describe(18, "ack_timeout", duration(0, "off"), func(s *Settings) *time.Duration { return &s.AckTimeout },
		"A message unacknowledged this long is recovered. Time behind others in a working consumer's prefetch buffer does not count.",
		"EAServer Automatic Recovery Timeout"),
	describe(19, "max_unacked", count(1, math.MaxInt32, word{"none", 0}), func(s *Settings) *int64 { return &s.MaxUnacked },
		"Nothing more is delivered while this many messages await acknowledgement.",
		"EAServer Maximum Received Messages Waiting For Acknowledgment"),
	describe(20, "in_order", boolean, func(s *Settings) *bool { return &s.InOrder },
		"One message at a time, in order, also across redelivery delays.",
		"EAServer Process Messages In Order"),
	describe(21, "consumer_flow_limit", count(1, math.MaxInt32), func(s *Settings) *int64 { return &s.ConsumerFlowLimit },
		"The most messages sent ahead to one consumer; the lower of this and the client's limit applies.",
		"OpenMQ consumerFlowLimit"),
	describe(22, "dispatch", choice[Dispatch]("round_robin", "exclusive"), func(s *Settings) *Dispatch { return &s.Dispatch },
		"Consumers take turns, or one gets everything and the next takes over when it goes.",
		"JBossMQ ReceiversImpl"),
	describe(23, "suspended", boolean, func(s *Settings) *bool { return &s.Suspended },
		"It accepts sends and delivers nothing.",
		"EAServer Suspend Message Delivery"),
	describe(24, "duplicate_key", propertyName, func(s *Settings) *string { return &s.DuplicateKey },
		"JMSMessageID or a property's name. A message that repeats a remembered value is confirmed, counted and not stored.",
		"EAServer Duplicate Detection Key, Duplicate Detection Table, Ignore Duplicate Messages"),
	describe(25, "duplicate_detection", choice[Detection]("optimistic", "pessimistic", "none"), func(s *Settings) *Detection { return &s.DuplicateDetection },
		"Check when a send is applied; also before it is written, so that a duplicate costs no disk write; or not at all.",
		"EAServer Duplicate Detection Protocol"),
	describe(26, "duplicate_window", duration(time.Millisecond, ""), func(s *Settings) *time.Duration { return &s.DuplicateWindow },
		"How long a key is remembered.",
		"EAServer Duplicate Detection Timeout"),
	describe(27, "duplicate_max_keys", count(1, math.MaxInt32), func(s *Settings) *int64 { return &s.DuplicateMaxKeys },
		"The most keys remembered; early evictions are counted.",
		""),
	describe(28, "recovery_retries", count(0, math.MaxInt32), func(s *Settings) *int64 { return &s.RecoveryRetries },
		"Failed attempts to resolve an in-doubt transaction before it is reported as stuck. It is never decided by guessing.",
		"JBossMQ RecoveryRetries"),
	describe(29, "counter_history_days", count(0, 366), func(s *Settings) *int64 { return &s.CounterHistoryDays },
		"Days of hourly counts kept.",
		"JBossMQ MessageCounterHistoryDayLimit"),
	describe(30, "roles", roles, func(s *Settings) *Roles { return &s.Roles },
		"What each role may do: read, write, create (the destination, or a durable subscription on it).",
		"JBossMQ SecurityConf, SecurityManager"),
	describe(31, "push_to", routes, func(s *Settings) *[]Route { return &s.PushTo },
		"Destinations that its messages are forwarded to, as in queue:a,topic:b@provider.",
		"EAServer Push Messages To"),
	describe(32, "pull_from", routes, func(s *Settings) *[]Route { return &s.PullFrom },
		"Destinations whose messages are fetched into it, as in queue:a@provider.",
		"EAServer Pull Messages From").entryOnly(),
}

func describe[T any](tag uint8, key string, form form[T], at func(*Settings) *T, meaning, knownAs string) Descriptor {
	return Descriptor{
		Key: key, Kind: form.kind, Choices: form.choices, Meaning: meaning, KnownAs: knownAs,
		tag: tag, field: typedField[T]{form, at},
	}
}

func (d Descriptor) entryOnly() Descriptor {
	d.EntryOnly = true
	return d
}
