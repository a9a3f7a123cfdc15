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

// setting is a field of a Config as text. set accepts the printed form of every valid value, and of no other.
type setting struct {
	key  string
	wso2 string // its name in endpoint URLs, if WSO2 has one
	get  func() any
	set  func(name, text string) error // if it fails, the field is unchanged and the error has the name
}

func bind[T any](key, wso2 string, field *T, parse func(string) (T, error)) setting {
	return setting{key: key, wso2: wso2, get: func() any { return *field }, set: func(name, text string) error {
		parsed, err := parse(text)
		if err != nil {
			return invalid("%s: %v", name, err)
		}
		*field = parsed
		return nil
	}}
}

const jms = "transport.jms."

func (c *Config) settings() []setting {
	return []setting{
		bind("name", "", &c.Name, verbatim),
		bind("factory", jms+"ConnectionFactory", &c.Factory, verbatim),
		bind("client_id", jms+"DurableSubscriberClientID", &c.ClientID, verbatim),
		bind("selector", jms+"MessageSelector", &c.Selector, verbatim),
		bind("subscription", jms+"DurableSubscriberName", &c.Subscription, verbatim),
		bind("durable", jms+"SubscriptionDurable", &c.Durable, boolean),
		bind("shared", jms+"SharedSubscription", &c.Shared, boolean),
		bind("no_local", jms+"PubSubNoLocal", &c.NoLocal, boolean),
		bind("reply_to", "", &c.ReplyTo, optionalDestination),
		bind("transactions", "transport.Transactionality", &c.Transactions, oneOf(TransactionsNone, TransactionsLocal, TransactionsXA)),
		bind("acknowledgement", jms+"SessionAcknowledgement", &c.Acknowledgement, oneOf(AckAuto, AckClient, AckDupsOK, AckTransacted)),
		bind("rollback_on_failure", "", &c.RollbackOnFailure, boolean),
		bind("receive_timeout", jms+"ReceiveTimeout", &c.ReceiveTimeout, duration(math.MinInt64)),
		bind("handler_timeout", "", &c.HandlerTimeout, duration(0)),
		bind("transaction_timeout", "", &c.TransactionTimeout, duration(1)),
		bind("workers", jms+"ConcurrentConsumers", &c.Workers, count(1)),
		bind("max_workers", jms+"MaxConcurrentConsumers", &c.MaxWorkers, count(0)),
		bind("idle_limit", jms+"IdleTaskLimit", &c.IdleLimit, count(1)),
		bind("messages_per_worker", jms+"MaxMessagesPerTask", &c.MessagesPerWorker, limit(0, 0)),
		bind("batch", "", &c.Batch, count(1)),
		bind("throttle_low_equals_high", "", &c.ThrottleLowEqualsHigh, boolean),
		bind("reconnect_delay", jms+"InitialReconnectDuration", &c.Reconnect.Delay, duration(1)),
		bind("reconnect_factor", jms+"ReconnectProgressFactor", &c.Reconnect.Factor, factor),
		bind("reconnect_max_delay", jms+"MaxReconnectDuration", &c.Reconnect.Max, duration(1)),
		bind("reconnect_interval", jms+"ReconnectInterval", &c.ReconnectInterval, duration(0)),
		bind("recovery_retries", "", &c.RecoveryRetries, limit(0, Unlimited)),
		bind("recovery_interval", "", &c.RecoveryInterval, duration(0)),
		bind("consume_errors_before_delay", jms+"MaxConsumeErrorRetriesBeforeDelay", &c.ConsumeErrorsBeforeDelay, count(0)),
		bind("consume_error_delay", jms+"ConsumeErrorDelay", &c.ConsumeErrorBackoff.Delay, duration(1)),
		bind("consume_error_factor", jms+"ConsumeErrorProgression", &c.ConsumeErrorBackoff.Factor, factor),
		bind("consume_error_max_delay", "", &c.ConsumeErrorBackoff.Max, duration(1)),
		bind("max_consume_errors", jms+"MaxConsumeErrorRetryCount", &c.MaxConsumeErrors, limit(1, Unlimited)),
		bind("cache", jms+"CacheLevel", &c.Cache, oneOf(cacheLevels...)),
		bind("session_reap_time", "", &c.SessionReapTime, duration(math.MinInt64)),
		bind("session_unused_timeout", "", &c.SessionUnusedTimeout, duration(math.MinInt64)),
		bind("content_type", jms+"ContentType", &c.ContentType.Default, verbatim),
		bind("content_type_property", jms+"ContentTypeProperty", &c.ContentType.Property, verbatim),
		bind("content_type_text", "", &c.ContentType.Text, verbatim),
		bind("content_type_bytes", "", &c.ContentType.Bytes, verbatim),
		bind("hyphens", jms+"MessagePropertyHyphens", &c.Hyphens, oneOf(HyphensNone, HyphensReplace, HyphensDelete)),
	}
}

// Set changes one setting, given as in a file: "max_workers" to "8", or
// "reconnect_delay" to "250ms". docs/listener.md lists the keys. A connection
// property goes into Properties. An error matches [client.ErrInvalid].
func (c *Config) Set(key, text string) error {
	if strings.HasPrefix(key, "imq") || slices.Contains(client.PropertyNames(), key) {
		properties := make(map[string]string) // a new one, since copies of c share the old one
		maps.Copy(properties, c.Properties)
		properties[key] = text
		c.Properties = properties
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
