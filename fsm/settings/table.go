package settings

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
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

// field is a form applied to one member of Settings, with the member's type hidden.
type field struct {
	parse  func(s *Settings, text string) error
	format func(s *Settings) string
	append func(dst []byte, s *Settings) []byte
	read   func(r *codec.Reader, s *Settings)
	equal  func(a, b *Settings) bool
	copy   func(to, from *Settings)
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
		"The partition that serves it. With default, the cluster chooses one of its initial partitions. A change is refused unless the destination is empty.",
		"EAServer Cluster Partition, Data Source, Database Table; JBossMQ DestinationManager"),
	describe(3, "max_depth", count(1, most, word{"none", 0}), func(s *Settings) *int64 { return &s.MaxDepth },
		"The most messages that it holds.",
		"JBossMQ MaxDepth"),
	describe(4, "max_bytes", size(1, most, word{"none", 0}), func(s *Settings) *int64 { return &s.MaxBytes },
		"The most bytes of messages that it holds.",
		""),
	describe(5, "when_full", choice[WhenFull]("reject", "block", "drop_oldest"), func(s *Settings) *WhenFull { return &s.WhenFull },
		"What happens at max_depth or max_bytes: the send is refused, the producer waits, or the oldest message is dead-lettered.",
		""),
	describe(6, "max_message_size", size(1, LargestMessage), func(s *Settings) *int64 { return &s.MaxMessageSize },
		"A larger message is refused.",
		""),
	describe(7, "in_memory", boolean, func(s *Settings) *bool { return &s.InMemory },
		"Messages are kept only in the memory of one node. If that node stops they are lost, and the destination starts again, empty.",
		"JBossMQ InMemory"),
	describe(8, "max_in_memory", count(1, most, word{"none", 0}), func(s *Settings) *int64 { return &s.MaxInMemory },
		"The most message bodies that a node caches for it. The rest are read from disk.",
		"EAServer Maximum Messages In Memory"),
	describe(9, "store_transient", boolean, func(s *Settings) *bool { return &s.StoreTransient },
		"If false, non-persistent messages are dropped and counted when they arrive beyond max_in_memory, or when idle_timeout passes.",
		"EAServer Store Transient Messages"),
	describe(10, "idle_timeout", duration(0, word{"never", 0}), func(s *Settings) *time.Duration { return &s.IdleTimeout },
		"After this long with no consumer and no send, its message bodies are removed from the cache.",
		"EAServer Idle Connection Timeout"),
	describe(11, "compress", boolean, func(s *Settings) *bool { return &s.Compress },
		"Message bodies are compressed with zstd on disk and between nodes, if that makes them smaller. Clients see no difference.",
		"EAServer Compress Stored Messages"),
	describe(12, "redelivery_limit", count(0, math.MaxInt32, word{"unlimited", Unlimited}), func(s *Settings) *int64 { return &s.RedeliveryLimit },
		"How often a failed message is delivered again before it is dead-lettered. With 0, its first failure dead-letters it.",
		"JBossMQ RedeliveryLimit"),
	describe(13, "redelivery_delay", duration(0), func(s *Settings) *time.Duration { return &s.RedeliveryDelay },
		"The wait before a failed message is delivered again.",
		"JBossMQ RedeliveryDelay"),
	describe(14, "redelivery_multiplier", factor, func(s *Settings) *float64 { return &s.RedeliveryMultiplier },
		"Each further failure multiplies the redelivery delay by this.",
		""),
	describe(15, "redelivery_max_delay", duration(time.Millisecond), func(s *Settings) *time.Duration { return &s.RedeliveryMaxDelay },
		"The redelivery delay does not grow beyond this.",
		""),
	describe(16, "dead_letter", target, func(s *Settings) *message.Destination { return &s.DeadLetter },
		"Where a message goes after its last failure. With drop, it is discarded.",
		"OpenMQ DMQ; JBossMQ DLQ"),
	describe(17, "expiry_destination", target, func(s *Settings) *message.Destination { return &s.ExpiryDestination },
		"Where an expired message goes. With drop, it is discarded.",
		"JBossMQ ExpiryDestination"),
	describe(18, "ack_timeout", duration(0, word{"off", 0}), func(s *Settings) *time.Duration { return &s.AckTimeout },
		"A message that is not acknowledged within this time is delivered again. The time starts again whenever the client acknowledges a message that was ahead of it.",
		"EAServer Automatic Recovery Timeout"),
	describe(19, "max_unacked", count(1, math.MaxInt32, word{"none", 0}), func(s *Settings) *int64 { return &s.MaxUnacked },
		"Nothing more is delivered while this many messages await acknowledgement.",
		"EAServer Maximum Received Messages Waiting For Acknowledgment"),
	describe(20, "in_order", boolean, func(s *Settings) *bool { return &s.InOrder },
		"Messages are delivered one at a time, in order. While a failed message waits for its redelivery, the others wait too.",
		"EAServer Process Messages In Order"),
	describe(21, "consumer_flow_limit", count(1, math.MaxInt32), func(s *Settings) *int64 { return &s.ConsumerFlowLimit },
		"The most messages that one consumer may prefetch. If the client's own limit is lower, that applies.",
		"OpenMQ consumerFlowLimit"),
	describe(22, "dispatch", choice[Dispatch]("round_robin", "exclusive"), func(s *Settings) *Dispatch { return &s.Dispatch },
		"With round_robin, consumers take turns. With exclusive, one consumer gets every message, and the next takes over when it closes.",
		"JBossMQ ReceiversImpl"),
	describe(23, "suspended", boolean, func(s *Settings) *bool { return &s.Suspended },
		"It accepts sends and delivers nothing.",
		"EAServer Suspend Message Delivery"),
	describe(24, "duplicate_key", propertyName, func(s *Settings) *string { return &s.DuplicateKey },
		"What identifies a duplicate: JMSMessageID, or the name of a property. A duplicate is confirmed to its sender and counted, but not stored.",
		"EAServer Duplicate Detection Key, Duplicate Detection Table, Ignore Duplicate Messages"),
	describe(25, "duplicate_detection", choice[Detection]("optimistic", "pessimistic", "none"), func(s *Settings) *Detection { return &s.DuplicateDetection },
		"With optimistic, a duplicate is found after it is written to the log. With pessimistic, it is also looked for before, so its body is usually not written. With none, nothing is checked.",
		"EAServer Duplicate Detection Protocol"),
	describe(26, "duplicate_window", duration(time.Millisecond), func(s *Settings) *time.Duration { return &s.DuplicateWindow },
		"How long a duplicate key is remembered.",
		"EAServer Duplicate Detection Timeout"),
	describe(27, "duplicate_max_keys", count(1, math.MaxInt32), func(s *Settings) *int64 { return &s.DuplicateMaxKeys },
		"The most duplicate keys that are remembered. Beyond this, the oldest are forgotten early and counted.",
		""),
	describe(28, "recovery_retries", count(0, math.MaxInt32), func(s *Settings) *int64 { return &s.RecoveryRetries },
		"After this many failed attempts to learn its outcome, an in-doubt transaction is reported as stuck. The broker never guesses the outcome.",
		"JBossMQ RecoveryRetries"),
	describe(29, "counter_history_days", count(0, 366), func(s *Settings) *int64 { return &s.CounterHistoryDays },
		"For how many days the hourly message counts are kept.",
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
		Key: key, Kind: form.kind, Choices: form.choices, Meaning: meaning, KnownAs: knownAs, tag: tag,
		field: field{
			parse: func(s *Settings, text string) error {
				value, err := form.parse(text)
				if err == nil {
					*at(s) = value
				}
				return err
			},
			format: func(s *Settings) string { return form.format(*at(s)) },
			append: func(dst []byte, s *Settings) []byte { return form.append(dst, *at(s)) },
			read:   func(r *codec.Reader, s *Settings) { *at(s) = form.read(r) },
			equal:  func(a, b *Settings) bool { return form.equal(*at(a), *at(b)) },
			copy:   func(to, from *Settings) { *at(to) = *at(from) },
		},
	}
}

func (d Descriptor) entryOnly() Descriptor {
	d.EntryOnly = true
	return d
}
