package client

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

// WithProperties sets options by the names of OpenMQ's connection properties,
// such as imqReconnectInterval. Each option's comment gives its names. An unknown
// name or a bad value makes Dial fail with an [ErrInvalid] that names it.
//
// imqAddressList applies if Dial's own list is empty. If both are, imqConnectionType,
// imqBrokerHostName, imqBrokerHostPort, imqBrokerServiceName, imqBrokerServicePort
// and imqConnectionURL name one broker.
func WithProperties(properties map[string]string) Option {
	properties = maps.Clone(properties)
	return func(c *config) error {
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			set, known := setters[name]
			if !known {
				return invalid("unknown connection property %.80q%s", name, suggestion(name))
			}
			value := properties[name]
			if !strings.HasSuffix(name, "Password") {
				value = strings.TrimSpace(value)
			}
			if err := set(c, value); err != nil {
				return invalid("connection property %s: %s", name, strings.TrimPrefix(err.Error(), ErrInvalid.Error()+": "))
			}
		}
		return nil
	}
}

// PropertyNames returns, in order, the names that [WithProperties] knows.
func PropertyNames() []string { return slices.Sorted(maps.Keys(setters)) }

// suggestion names the property that shares most of its start and end with a
// misspelt name, if that is nearly all of it.
func suggestion(name string) string {
	best, bestShared := "", 0
	for _, known := range PropertyNames() {
		a, b := strings.ToLower(name), strings.ToLower(known)
		for a != "" && b != "" && a[0] == b[0] {
			a, b = a[1:], b[1:]
		}
		for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
			a, b = a[:len(a)-1], b[:len(b)-1]
		}
		if shared := len(known) - len(b) - max(len(a), len(b)); len(a) <= 3 && len(b) <= 3 && shared > bestShared {
			best, bestShared = known, shared
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}

// setter applies the text of one property.
type setter func(*config, string) error

var setters = map[string]setter{
	"imqAddressList":           field(validAddressList, func(c *config, v string) { c.brokers.list = v }),
	"imqAddressListBehavior":   option(oneOf(map[string]AddressListBehavior{"PRIORITY": PriorityOrder, "RANDOM": RandomOrder}), WithAddressListBehavior),
	"imqAddressListIterations": option(from(Unlimited), func(n int) Option { return WithAddressListIterations(cmp.Or(n, Unlimited)) }),
	"imqReconnectEnabled":      option(boolean, WithReconnect),
	"imqReconnectAttempts":     option(from(Unlimited), func(n int) Option { return WithReconnectAttempts(cmp.Or(n, 1)) }),
	"imqReconnectInterval":     option(millis, func(d time.Duration) Option { return WithReconnectInterval(max(d, time.Millisecond)) }),

	"imqConnectionType":       field(oneOf(connectionTypes), func(c *config, v string) { c.brokers.kind = v }),
	"imqConnectionHandler":    field(handlerClass, func(c *config, v string) { c.brokers.handlerKind = v }),
	"imqBrokerHostName":       field(hostName, func(c *config, v string) { c.brokers.host = v }),
	"imqBrokerHostPort":       field(between(1, math.MaxUint16), func(c *config, v int) { c.brokers.port = v }),
	"imqBrokerServiceName":    field(serviceName, func(c *config, v string) { c.brokers.service = v }),
	"imqBrokerServicePort":    field(between(0, math.MaxUint16), func(c *config, v int) { c.brokers.servicePort = v }),
	"imqConnectionURL":        field(tunnelURL, func(c *config, v string) { c.brokers.url = v }),
	"imqSSLProviderClassname": func(_ *config, class string) error { return isStandardTLS(class) },

	"imqSocketConnectTimeout":           option(millis, WithConnectTimeout),
	"imqPortMapperSoTimeout":            option(millis, WithPortMapperTimeout),
	"imqAckTimeout":                     option(millis, WithAckTimeout),
	"imqAsyncSendCompletionWaitTimeout": option(millis, WithAsyncSendTimeout),
	"imqPingInterval":                   option(from(-1), func(n int) Option { return WithPingInterval(time.Duration(max(n, 0)) * time.Second) }),
	"imqPingAckTimeout":                 field(millis, func(c *config, v time.Duration) { c.pingTimeout = v }),
	"imqAbortOnPingAckTimeout":          field(boolean, func(c *config, v bool) { c.ignorePingTimeout = !v }),

	"imqDefaultUsername":               func(c *config, v string) error { return WithCredentials(v, c.password)(c) },
	"imqDefaultPassword":               func(c *config, v string) error { return WithCredentials(c.user, v)(c) },
	"imqKeyStore":                      field(verbatim, func(c *config, v string) { c.security.keys.path = v }),
	"imqKeyStorePassword":              field(verbatim, func(c *config, v string) { c.security.keys.password = v }),
	"imqSSLIsHostTrusted":              option(boolean, WithHostTrusted),
	"javax.net.ssl.trustStore":         field(verbatim, func(c *config, v string) { c.security.cas.path = v }),
	"javax.net.ssl.trustStorePassword": field(verbatim, func(c *config, v string) { c.security.cas.password = v }),

	"imqConfiguredClientID":   option(verbatim, WithPresetClientID),
	"imqDisableSetClientID":   option(boolean, WithLockedClientID),
	"imqEnableSharedClientID": option(boolean, WithSharedClientID),
	"imqAckOnProduce":         option(waitMode, WithSendWait),
	"imqAckOnAcknowledge":     option(waitMode, WithAckWait),

	"imqConsumerFlowLimit":          option(from(-1), func(n int) Option { return WithConsumerFlowLimit(cmp.Or(max(n, 0), math.MaxInt32)) }),
	"imqConsumerFlowThreshold":      option(between(0, 100), WithConsumerFlowThreshold),
	"imqConsumerFlowLimitPrefetch":  option(boolean, WithConsumerPrefetch),
	"imqConnectionFlowCount":        option(from(0), WithConnectionFlowCount),
	"imqConnectionFlowLimitEnabled": field(boolean, func(c *config, v bool) { c.limitBuffered = v }),
	"imqConnectionFlowLimit":        field(from(1), func(c *config, v int) { c.maxBuffered = v }),

	"imqOnMessageExceptionRedeliveryAttempts":  field(from(0), func(c *config, v int) { c.handlerRetries = v }),
	"imqOnMessageExceptionRedeliveryIntervals": field(millis, func(c *config, v time.Duration) { c.handlerRetryInterval = v }),
	"imqLoadMaxToServerSession":                option(boolean, WithHandlerBatches),
	"imqQueueBrowserMaxMessagesPerRetrieve":    option(from(1), WithBrowserPageSize),
	"imqQueueBrowserRetrieveTimeout":           option(millis, WithBrowserTimeout),

	"imqOverrideJMSDeliveryMode": field(boolean, func(c *config, v bool) { c.forced.persistence = v }),
	"imqOverrideJMSExpiration":   field(boolean, func(c *config, v bool) { c.forced.ttl = v }),
	"imqOverrideJMSPriority":     field(boolean, func(c *config, v bool) { c.forced.priority = v }),
	"imqJMSDeliveryMode":         field(orElse(oneOf(deliveryModes), true), func(c *config, v bool) { c.forced.values.persistent = v }),
	"imqJMSExpiration":           field(orElse(millis, 0), func(c *config, v time.Duration) { c.forced.values.ttl = v }),
	"imqJMSPriority":             field(orElse(between(0, message.MaxPriority), message.DefaultPriority), func(c *config, v int) { c.forced.values.priority = v }),

	"imqOverrideJMSHeadersToTemporaryDestinations": option(boolean, WithForcedHeadersOnTemporaries),

	"imqSetJMSXAppID":        jmsx(JMSXAppID),
	"imqSetJMSXUserID":       jmsx(JMSXUserID),
	"imqSetJMSXProducerTXID": jmsx(JMSXProducerTXID),
	"imqSetJMSXConsumerTXID": jmsx(JMSXConsumerTXID),
	"imqSetJMSXRcvTimestamp": jmsx(JMSXRcvTimestamp),
}

var deliveryModes = map[string]bool{"PERSISTENT": true, "2": true, "NON_PERSISTENT": false, "1": false}
