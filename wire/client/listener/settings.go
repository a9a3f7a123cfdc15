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
		{"name", "", textValue{&c.Name}},
		{"factory", jms + "ConnectionFactory", textValue{&c.Factory}},
		{"client_id", jms + "DurableSubscriberClientID", textValue{&c.ClientID}},
		{"selector", jms + "MessageSelector", textValue{&c.Selector}},
		{"subscription", jms + "DurableSubscriberName", textValue{&c.Subscription}},
		{"durable", jms + "SubscriptionDurable", boolValue{&c.Durable}},
		{"shared", jms + "SharedSubscription", boolValue{&c.Shared}},
		{"no_local", jms + "PubSubNoLocal", boolValue{&c.NoLocal}},
		{"reply_to", "", destinationValue{&c.ReplyTo}},
		{"transactions", "transport.Transactionality", choice(&c.Transactions, TransactionsNone, TransactionsLocal, TransactionsXA)},
		{"acknowledgement", jms + "SessionAcknowledgement", choice(&c.Acknowledgement, AckAuto, AckClient, AckDupsOK, AckTransacted)},
		{"rollback_on_failure", "", boolValue{&c.RollbackOnFailure}},
		{"receive_timeout", jms + "ReceiveTimeout", durationValue{&c.ReceiveTimeout, math.MinInt64}},
		{"handler_timeout", "", durationValue{&c.HandlerTimeout, 0}},
		{"transaction_timeout", "", durationValue{&c.TransactionTimeout, 1}},
		{"workers", jms + "ConcurrentConsumers", countValue{&c.Workers, 1, nil}},
		{"max_workers", jms + "MaxConcurrentConsumers", countValue{&c.MaxWorkers, 0, nil}},
		{"idle_limit", jms + "IdleTaskLimit", countValue{&c.IdleLimit, 1, nil}},
		{"messages_per_worker", jms + "MaxMessagesPerTask", countValue{&c.MessagesPerWorker, 0, new(0)}},
		{"batch", "", countValue{&c.Batch, 1, nil}},
		{"throttle_low_equals_high", "", boolValue{&c.ThrottleLowEqualsHigh}},
		{"reconnect_delay", jms + "InitialReconnectDuration", durationValue{&c.Reconnect.Delay, 1}},
		{"reconnect_factor", jms + "ReconnectProgressFactor", factorValue{&c.Reconnect.Factor}},
		{"reconnect_max_delay", jms + "MaxReconnectDuration", durationValue{&c.Reconnect.Max, 1}},
		{"reconnect_interval", jms + "ReconnectInterval", durationValue{&c.ReconnectInterval, 0}},
		{"recovery_retries", "", countValue{&c.RecoveryRetries, 0, new(Unlimited)}},
		{"recovery_interval", "", durationValue{&c.RecoveryInterval, 0}},
		{"consume_errors_before_delay", jms + "MaxConsumeErrorRetriesBeforeDelay", countValue{&c.ConsumeErrorsBeforeDelay, 0, nil}},
		{"consume_error_delay", jms + "ConsumeErrorDelay", durationValue{&c.ConsumeErrorBackoff.Delay, 1}},
		{"consume_error_factor", jms + "ConsumeErrorProgression", factorValue{&c.ConsumeErrorBackoff.Factor}},
		{"consume_error_max_delay", "", durationValue{&c.ConsumeErrorBackoff.Max, 1}},
		{"max_consume_errors", jms + "MaxConsumeErrorRetryCount", countValue{&c.MaxConsumeErrors, 1, new(Unlimited)}},
		{"cache", jms + "CacheLevel", choice(&c.Cache, cacheLevels...)},
		{"session_reap_time", "", durationValue{&c.SessionReapTime, math.MinInt64}},
		{"session_unused_timeout", "", durationValue{&c.SessionUnusedTimeout, math.MinInt64}},
		{"content_type", jms + "ContentType", textValue{&c.ContentType.Default}},
		{"content_type_property", jms + "ContentTypeProperty", textValue{&c.ContentType.Property}},
		{"content_type_text", "", textValue{&c.ContentType.Text}},
		{"content_type_bytes", "", textValue{&c.ContentType.Bytes}},
		{"hyphens", jms + "MessagePropertyHyphens", choice(&c.Hyphens, HyphensNone, HyphensReplace, HyphensDelete)},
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

type textValue struct{ field *string }

func (v textValue) String() string        { return *v.field }
func (v textValue) set(text string) error { *v.field = text; return nil }

type boolValue struct{ field *bool }

func (v boolValue) String() string { return strconv.FormatBool(*v.field) }

func (v boolValue) set(text string) error {
	b, err := strconv.ParseBool(strings.TrimSpace(text))
	if err != nil {
		return fmt.Errorf("%q is neither true nor false", text)
	}
	*v.field = b
	return nil
}

type countValue struct {
	field     *int
	least     int
	unlimited *int // what stands for no limit, if there can be none
}

func (v countValue) String() string { return strconv.Itoa(*v.field) }

func (v countValue) set(text string) error {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	switch {
	case v.unlimited != nil && (n == Unlimited || strings.EqualFold(text, "unlimited")):
		*v.field = *v.unlimited
	case err != nil || int(n) < v.least:
		return fmt.Errorf("%q is not a whole number from %d to %d", text, v.least, math.MaxInt32)
	default:
		*v.field = int(n)
	}
	return nil
}

type factorValue struct{ field *float64 }

func (v factorValue) String() string { return strconv.FormatFloat(*v.field, 'g', -1, 64) }

func (v factorValue) set(text string) error {
	factor, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(factor) || factor < 1 {
		return fmt.Errorf("%q is not a number of at least 1", text)
	}
	*v.field = factor
	return nil
}

type durationValue struct {
	field *time.Duration
	least time.Duration
}

func (v durationValue) String() string { return v.field.String() }

func (v durationValue) set(text string) error {
	d, err := time.ParseDuration(strings.TrimSpace(text))
	switch {
	case err != nil:
		return fmt.Errorf(`%q is not a duration with a unit, such as "500ms" or "30s"`, text)
	case d < v.least && v.least > 0:
		return errors.New("must be positive")
	case d < v.least:
		return errors.New("must not be negative")
	}
	*v.field = d
	return nil
}

type destinationValue struct{ field *client.Destination }

func (v destinationValue) String() string { return v.field.String() }

func (v destinationValue) set(text string) (err error) {
	var d client.Destination
	if text != "" {
		if d, err = client.ParseDestination(text); err != nil {
			return errors.New(strings.TrimPrefix(err.Error(), client.ErrInvalid.Error()+": "))
		}
	}
	*v.field = d
	return nil
}

type choiceValue[T ~string] struct {
	field   *T
	choices []T
}

func choice[T ~string](field *T, choices ...T) value { return choiceValue[T]{field, choices} }

func (v choiceValue[T]) String() string { return string(*v.field) }

func (v choiceValue[T]) set(text string) error {
	if !slices.Contains(v.choices, T(text)) {
		return fmt.Errorf("%q is not one of %q", text, v.choices)
	}
	*v.field = T(text)
	return nil
}
