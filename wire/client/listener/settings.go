package listener

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

// setting is a field of a Config as text.
type setting struct {
	key   string
	wso2  string // its name in endpoint URLs, if WSO2 has one
	value value
}

// value reads and writes one field. set accepts all that String returns for a
// valid field, and nothing that it returns for another.
type value interface {
	set(text string) error
	String() string
}

const jms = "transport.jms."

func (c *Config) settings() []setting {
	return []setting{
		{"name", "", bind(&c.Name, verbatim)},
		{"factory", jms + "ConnectionFactory", bind(&c.Factory, verbatim)},
		{"client_id", jms + "DurableSubscriberClientID", bind(&c.ClientID, verbatim)},
		{"selector", jms + "MessageSelector", bind(&c.Selector, verbatim)},
		{"subscription", jms + "DurableSubscriberName", bind(&c.Subscription, verbatim)},
		{"durable", jms + "SubscriptionDurable", bind(&c.Durable, boolean)},
		{"shared", jms + "SharedSubscription", bind(&c.Shared, boolean)},
		{"no_local", jms + "PubSubNoLocal", bind(&c.NoLocal, boolean)},
		{"reply_to", "", bind(&c.ReplyTo, optionalDestination)},
		{"transactions", "transport.Transactionality", bind(&c.Transactions, oneOf(TransactionsNone, TransactionsLocal, TransactionsXA))},
		{"acknowledgement", jms + "SessionAcknowledgement", bind(&c.Acknowledgement, oneOf(AckAuto, AckClient, AckDupsOK, AckTransacted))},
		{"rollback_on_failure", "", bind(&c.RollbackOnFailure, boolean)},
		{"receive_timeout", jms + "ReceiveTimeout", bind(&c.ReceiveTimeout, duration(math.MinInt64))},
		{"handler_timeout", "", bind(&c.HandlerTimeout, duration(0))},
		{"transaction_timeout", "", bind(&c.TransactionTimeout, duration(1))},
		{"workers", jms + "ConcurrentConsumers", bind(&c.Workers, count(1))},
		{"max_workers", jms + "MaxConcurrentConsumers", bind(&c.MaxWorkers, count(0))},
		{"idle_limit", jms + "IdleTaskLimit", bind(&c.IdleLimit, count(1))},
		{"messages_per_worker", jms + "MaxMessagesPerTask", bind(&c.MessagesPerWorker, limit(0, 0))},
		{"batch", "", bind(&c.Batch, count(1))},
		{"throttle_low_equals_high", "", bind(&c.ThrottleLowEqualsHigh, boolean)},
		{"reconnect_delay", jms + "InitialReconnectDuration", bind(&c.Reconnect.Delay, duration(1))},
		{"reconnect_factor", jms + "ReconnectProgressFactor", bind(&c.Reconnect.Factor, factor)},
		{"reconnect_max_delay", jms + "MaxReconnectDuration", bind(&c.Reconnect.Max, duration(1))},
		{"reconnect_interval", jms + "ReconnectInterval", bind(&c.ReconnectInterval, duration(0))},
		{"recovery_retries", "", bind(&c.RecoveryRetries, limit(0, Unlimited))},
		{"recovery_interval", "", bind(&c.RecoveryInterval, duration(0))},
		{"consume_errors_before_delay", jms + "MaxConsumeErrorRetriesBeforeDelay", bind(&c.ConsumeErrorsBeforeDelay, count(0))},
		{"consume_error_delay", jms + "ConsumeErrorDelay", bind(&c.ConsumeErrorBackoff.Delay, duration(1))},
		{"consume_error_factor", jms + "ConsumeErrorProgression", bind(&c.ConsumeErrorBackoff.Factor, factor)},
		{"consume_error_max_delay", "", bind(&c.ConsumeErrorBackoff.Max, duration(1))},
		{"max_consume_errors", jms + "MaxConsumeErrorRetryCount", bind(&c.MaxConsumeErrors, limit(1, Unlimited))},
		{"cache", jms + "CacheLevel", bind(&c.Cache, oneOf(cacheLevels...))},
		{"session_reap_time", "", bind(&c.SessionReapTime, duration(math.MinInt64))},
		{"session_unused_timeout", "", bind(&c.SessionUnusedTimeout, duration(math.MinInt64))},
		{"content_type", jms + "ContentType", bind(&c.ContentType.Default, verbatim)},
		{"content_type_property", jms + "ContentTypeProperty", bind(&c.ContentType.Property, verbatim)},
		{"content_type_text", "", bind(&c.ContentType.Text, verbatim)},
		{"content_type_bytes", "", bind(&c.ContentType.Bytes, verbatim)},
		{"hyphens", jms + "MessagePropertyHyphens", bind(&c.Hyphens, oneOf(HyphensNone, HyphensReplace, HyphensDelete))},
	}
}

// Set changes one setting, given as in a file: "max_workers" to "8", or
// "reconnect_delay" to "250ms". docs/listener.md lists the keys. A connection
// property goes into Properties. An error matches [client.ErrInvalid].
func (c *Config) Set(key, text string) error {
	if strings.HasPrefix(key, "imq") || slices.Contains(client.PropertyNames(), key) {
		c.setProperty(key, text)
		return nil
	}
	fold := strings.NewReplacer("_", "", "-", "").Replace
	hint := ""
	for _, s := range c.settings() {
		if s.key == key {
			return s.set(key, text)
		}
		if strings.EqualFold(fold(s.key), fold(key)) || s.wso2 != "" && strings.EqualFold(s.wso2, key) {
			hint = "; did you mean " + s.key + "?"
		}
	}
	return invalid("unknown setting %q%s", key, hint)
}

func (s setting) set(name, text string) error {
	if err := s.value.set(text); err != nil {
		return invalid("%s: %v", name, err)
	}
	return nil
}

// setProperty leaves alone the map that copies of c share.
func (c *Config) setProperty(name, text string) {
	properties := make(map[string]string, len(c.Properties)+1)
	maps.Copy(properties, c.Properties)
	properties[name] = text
	c.Properties = properties
}

// field is the value of a Config field of type T.
type field[T any] struct {
	target *T
	parse  func(text string) (T, error)
}

func bind[T any](target *T, parse func(string) (T, error)) value { return field[T]{target, parse} }

func (f field[T]) String() string { return fmt.Sprint(*f.target) }

func (f field[T]) set(text string) error {
	parsed, err := f.parse(text)
	if err == nil {
		*f.target = parsed
	}
	return err
}

func verbatim(text string) (string, error) { return text, nil }

func boolean(text string) (bool, error) {
	b, err := strconv.ParseBool(strings.TrimSpace(text))
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return b, nil
}

func count(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
		if err != nil || int(n) < least {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, math.MaxInt32)
		}
		return int(n), nil
	}
}

// limit is count, and also reads -1 and "unlimited" as the value that means no limit.
func limit(least, unlimited int) func(string) (int, error) {
	return func(text string) (int, error) {
		if n, _ := strconv.Atoi(strings.TrimSpace(text)); n == Unlimited || strings.EqualFold(text, "unlimited") {
			return unlimited, nil
		}
		return count(least)(text)
	}
}

func factor(text string) (float64, error) {
	f, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(f) || f < 1 {
		return 0, fmt.Errorf("%q is not a number of at least 1", text)
	}
	return f, nil
}

func duration(least time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.TrimSpace(text))
		switch {
		case err != nil:
			return 0, fmt.Errorf(`%q is not a duration with a unit, such as "500ms" or "30s"`, text)
		case d < least && least > 0:
			return 0, errors.New("must be positive")
		case d < least:
			return 0, errors.New("must not be negative")
		}
		return d, nil
	}
}

func optionalDestination(text string) (client.Destination, error) {
	d, err := client.ParseDestination(text)
	if err != nil && text != "" {
		return d, errors.New(strings.TrimPrefix(err.Error(), client.ErrInvalid.Error()+": "))
	}
	return d, nil
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if !slices.Contains(choices, T(text)) {
			return "", fmt.Errorf("%q is not one of %q", text, choices)
		}
		return T(text), nil
	}
}
