package client

import (
	"cmp"
	"math"
	"time"
)

// WithConsumerFlowLimit sets how many messages a consumer fetches ahead. The
// default is 1,000. (imqConsumerFlowLimit)
func WithConsumerFlowLimit(messages int) Option {
	return newOption(func(c *config) { c.flowLimit = messages }, inRange("the consumer flow limit", messages, 1, math.MaxInt32))
}

// WithConsumerPrefetch says whether consumers fetch ahead. With false, a consumer
// takes one message when it is made, and each further one only once Receive
// waits for it. The default is true. (imqConsumerFlowLimitPrefetch)
func WithConsumerPrefetch(enabled bool) Option {
	return newOption(func(c *config) { c.onDemand = !enabled })
}

// WithConsumerFlowThreshold sets how empty, as a percentage of its limits, a
// consumer's buffer gets before it is refilled. The default is 50. (imqConsumerFlowThreshold)
func WithConsumerFlowThreshold(percent int) Option {
	return newOption(func(c *config) { c.flowThreshold = percent }, inRange("the consumer flow threshold", percent, 0, 100))
}

// WithConsumerFlowBytes sets how many bytes a consumer aims to fetch ahead, and
// a browser to fetch at once. The default is 64 MiB. The protocol counts only
// messages, so they are asked for by the size of recent ones, and a sudden run
// of larger ones can overshoot.
func WithConsumerFlowBytes(bytes int) Option {
	return newOption(func(c *config) { c.flowBytes = bytes }, positive("the consumer flow bytes", bytes))
}

// WithSendWindow sets how many messages and bytes one producer may have
// unconfirmed before a send waits. The defaults are 4,096 and 16 MiB. A message
// larger than the window is sent alone.
func WithSendWindow(messages, bytes int) Option {
	return newOption(func(c *config) { c.windowCount, c.windowBytes = messages, bytes }, positive("the send window", min(messages, bytes)))
}

// WithConnectionFlowCount sets how many messages the broker delivers, to all
// consumers together, before it waits for the client to ask for more; 0 is no
// limit. The default is 100 with a connection flow limit, and 10,000 without.
// (imqConnectionFlowCount)
func WithConnectionFlowCount(messages int) Option {
	return newOption(func(c *config) { c.flowCount = messages }, inRange("the connection flow count", messages, 0, math.MaxInt32))
}

// WithConnectionFlowLimit asks for no more messages while the consumers together
// have fetched that many ahead. They can overshoot it by the connection flow
// count, and one that is not read can starve the others. The default, 0, is no
// limit. (imqConnectionFlowLimitEnabled, imqConnectionFlowLimit)
func WithConnectionFlowLimit(messages int) Option {
	return newOption(func(c *config) { c.limitBuffered, c.maxBuffered = messages > 0, cmp.Or(messages, c.maxBuffered) },
		notNegative("the connection flow limit", messages))
}

// WithBrowserPageSize sets the most messages that a browser fetches at once. The
// default is 1,000. (imqQueueBrowserMaxMessagesPerRetrieve)
func WithBrowserPageSize(messages int) Option {
	return newOption(func(c *config) { c.pageSize = messages }, positive("the browser page size", messages))
}

// WithBrowserTimeout bounds a browser's wait for one page, after which it fails
// with [ErrTimeout]. The default is 1 minute; 0 is no limit.
// (imqQueueBrowserRetrieveTimeout)
func WithBrowserTimeout(timeout time.Duration) Option {
	return newOption(func(c *config) { c.pageTimeout = timeout }, notNegative("the browser timeout", timeout))
}

// WithHandlerRetries sets how often, and how far apart, a listener runs a failed
// handler again in an AutoAck or DupsOKAck session. Above 1, the last failure
// sends the message to the dead message queue. The defaults are 1 and 500 ms.
// (imqOnMessageExceptionRedeliveryAttempts, imqOnMessageExceptionRedeliveryIntervals)
func WithHandlerRetries(attempts int, interval time.Duration) Option {
	return newOption(func(c *config) { c.handlerRetries, c.handlerRetryInterval = attempts, interval },
		require(attempts >= 0 && interval >= 0, "the handler retries or their interval is negative"))
}

// WithHandlerBatches says whether a listener's worker takes a batch of messages
// or one at a time. The default is true. (imqLoadMaxToServerSession)
func WithHandlerBatches(enabled bool) Option {
	return newOption(func(c *config) { c.handlerBatches = enabled })
}
