package client

import (
	"cmp"
	"math"
)

// A ConsumerOption changes what a consumer receives.
type ConsumerOption func(*consumerConfig)

type consumerConfig struct {
	selector                 string
	subscription             string
	durable, shared, noLocal bool
	prefetch                 int // 0 fetches on demand
	threshold                int
}

// WithSelector receives only the messages that match a JMS selector.
func WithSelector(selector string) ConsumerOption {
	return func(c *consumerConfig) { c.selector = selector }
}

// WithPrefetch sets how many messages this consumer fetches ahead, in place of
// [WithConsumerFlowLimit]. With 0 it works as under [WithConsumerPrefetch](false).
func WithPrefetch(messages int) ConsumerOption {
	return func(c *consumerConfig) { c.prefetch = messages }
}

// WithPrefetchThreshold is [WithConsumerFlowThreshold] for this consumer.
func WithPrefetchThreshold(percent int) ConsumerOption {
	return func(c *consumerConfig) { c.threshold = percent }
}

// WithNoLocal leaves out what this connection itself sends to the topic.
func WithNoLocal() ConsumerOption { return func(c *consumerConfig) { c.noLocal = true } }

// WithDurableSubscription makes or resumes a subscription that collects a
// topic's messages while nobody consumes. It needs [WithClientID].
func WithDurableSubscription(name string) ConsumerOption { return withSubscription(name, true, false) }

// WithSharedSubscription divides a topic's messages among all consumers that
// give the same name and client ID. It ends with the last of them.
func WithSharedSubscription(name string) ConsumerOption { return withSubscription(name, false, true) }

// WithSharedDurableSubscription is a subscription both shared and durable.
func WithSharedDurableSubscription(name string) ConsumerOption {
	return withSubscription(name, true, true)
}

func withSubscription(name string, durable, shared bool) ConsumerOption {
	return func(c *consumerConfig) { c.subscription, c.durable, c.shared = name, durable, shared }
}

func (c consumerConfig) validate(from Destination, clientID string) error {
	named := c.durable || c.shared
	return cmp.Or(
		from.validate(),
		inRange("the prefetch threshold", c.threshold, 0, 100),
		inRange("the prefetch", c.prefetch, 0, math.MaxInt32),
		require(from.IsTopic() || !named && !c.noLocal, "subscriptions and no-local are for topics, not queues"),
		require(!named || c.subscription != "", "the subscription has no name"),
		require(!c.durable || c.shared || clientID != "", "an unshared durable subscription needs a client ID"),
		require(!c.shared || !c.noLocal, "a shared subscription cannot be no-local"),
	)
}
