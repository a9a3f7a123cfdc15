package listener

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

const (
	urlPrefix  = "jms:/"
	maxURLSize = 64 << 10

	destinationParameter     = jms + "Destination"
	destinationTypeParameter = jms + "DestinationType"
	replyParameter           = jms + "DefaultReplyDestination"
	replyTypeParameter       = jms + "DefaultReplyDestinationType"
	jndiFactoryParameter     = jms + "ConnectionFactoryJNDIName"
	factoryTypeParameter     = jms + "ConnectionFactoryType"
	transactedParameter      = jms + "SessionTransacted"
)

var (
	propertyOfParameter = map[string]string{
		"java.naming.provider.url": "imqAddressList",
		jms + "UserName":           "imqDefaultUsername",
		jms + "Password":           "imqDefaultPassword",
	}
	// combinedParameters have a meaning only together with others, so they are not read in their order.
	combinedParameters = []string{
		destinationParameter, destinationTypeParameter, replyParameter, replyTypeParameter,
		jndiFactoryParameter, factoryTypeParameter, transactedParameter,
	}
	// javaParameters say how a Java container finds its objects, and have nothing to act on here.
	javaParameters = []string{
		"java.naming.factory.initial", "java.naming.security.principal", "java.naming.security.credentials",
		"transport.UserTxnJNDIName", "transport.CacheUserTxn", jms + "JMSSpecVersion",
	}
	// wso2Words maps WSO2's names for choices to ours, where they differ.
	wso2Words = map[string]string{
		"AUTO_ACKNOWLEDGE": string(AckAuto), "CLIENT_ACKNOWLEDGE": string(AckClient),
		"DUPS_OK_ACKNOWLEDGE": string(AckDupsOK), "SESSION_TRANSACTED": string(AckTransacted),
		"jta": string(TransactionsXA),
	}
)

// ParseURL reads an endpoint URL of WSO2 or Axis2, such as
//
//	jms:/orders?transport.jms.DestinationType=queue&transport.jms.ConcurrentConsumers=4
//
// A parameter has WSO2's name, with times in milliseconds, or a key of
// [Config.Set]. An error matches [client.ErrInvalid] and never repeats a password.
func ParseURL(text string) (Config, error) {
	if len(text) > maxURLSize {
		return Config{}, invalid("the URL is longer than %d bytes", maxURLSize)
	}
	if len(text) < len(urlPrefix) || !strings.EqualFold(text[:len(urlPrefix)], urlPrefix) {
		return Config{}, invalid("an endpoint URL begins with %s", urlPrefix)
	}
	path, query, _ := strings.Cut(text[len(urlPrefix):], "?")
	name, err := url.PathUnescape(path)
	if err != nil {
		return Config{}, invalid("the URL's destination: %v", err)
	}
	names, values, err := parseQuery(query)
	if err != nil {
		return Config{}, err
	}
	c := NewConfig(client.Destination{})
	if err := cmp.Or(c.setDestinations(name, values), c.setParameters(names, values)); err != nil {
		return Config{}, err
	}
	return c, nil
}

// parseQuery keeps + as it is, since selectors and content types are written
// with it, and reads a URL that was copied out of XML.
func parseQuery(query string) (names []string, values map[string]string, err error) {
	values = make(map[string]string)
	for pair := range strings.SplitSeq(strings.ReplaceAll(query, "&amp;", "&"), "&") {
		if pair == "" {
			continue
		}
		name, escaped, found := strings.Cut(pair, "=")
		text, err := url.PathUnescape(escaped)
		switch _, seen := values[name]; {
		case !found:
			return nil, nil, invalid("parameter %d of the URL is not NAME=VALUE", len(names)+1)
		case err != nil:
			return nil, nil, invalid("%q has a %% that two hexadecimal digits do not follow; write it as %%25", name)
		case seen:
			return nil, nil, invalid("%q is given twice", name)
		}
		names, values[name] = append(names, name), text
	}
	return names, values, nil
}

func (c *Config) setDestinations(path string, values map[string]string) (err error) {
	kind := cmp.Or(values[destinationTypeParameter], values[factoryTypeParameter], "queue")
	c.Destination, err = destinationOf(kind, cmp.Or(values[destinationParameter], path))
	if name := values[replyParameter]; name != "" && err == nil {
		c.ReplyTo, err = destinationOf(cmp.Or(values[replyTypeParameter], kind), name)
	}
	return err
}

func destinationOf(kind, name string) (client.Destination, error) {
	if kind = strings.ToLower(kind); kind != "queue" && kind != "topic" {
		return client.Destination{}, invalid("the destination type %q is neither queue nor topic", kind)
	}
	return client.ParseDestination(kind + ":" + name)
}

func (c *Config) setParameters(names []string, values map[string]string) error {
	transacted, err := boolean(cmp.Or(values[transactedParameter], "false"))
	if err != nil {
		return invalid("%s: %v", transactedParameter, err)
	}
	for _, name := range names {
		if err := c.setParameter(name, values[name]); err != nil {
			return err
		}
	}
	if transacted && c.Transactions == TransactionsNone {
		c.Transactions = TransactionsLocal
	}
	// If an address or a factory is also given, the JNDI name is only Java's way to reach that, and is ignored.
	if jndiName := values[jndiFactoryParameter]; jndiName != "" && c.Factory == DefaultFactory && c.Properties["imqAddressList"] == "" {
		c.Factory = jndiName
	}
	return nil
}

func (c *Config) setParameter(name, text string) error {
	if slices.Contains(javaParameters, name) || slices.Contains(combinedParameters, name) {
		return nil
	}
	for _, s := range c.settings() {
		if s.wso2 == "" || s.wso2 != name {
			continue
		}
		switch s.get().(type) {
		case time.Duration:
			if _, err := strconv.ParseInt(text, 10, 64); err == nil {
				text += "ms"
			}
		case Acknowledgement, Transactions:
			text = cmp.Or(wso2Words[text], text)
		}
		return s.set(name, text)
	}
	return c.Set(cmp.Or(propertyOfParameter[name], name), text)
}

// URL returns the endpoint URL of c, with each setting that is not the default.
// It leaves out Properties, which may hold secrets, and the Coordinator.
func (c Config) URL() string {
	var text strings.Builder
	text.WriteString(urlPrefix + escape(c.Destination.Name()) + "?" + destinationTypeParameter + "=" + kindOf(c.Destination))
	add := func(name, value string) { text.WriteString("&" + name + "=" + escape(value)) }
	if !c.ReplyTo.IsZero() {
		add(replyParameter, c.ReplyTo.Name())
		add(replyTypeParameter, kindOf(c.ReplyTo))
	}
	standard := NewConfig(c.Destination)
	standard.ReplyTo = c.ReplyTo
	defaults := standard.settings()
	for i, s := range c.settings() {
		if s.get() != defaults[i].get() {
			add(s.inURL())
		}
	}
	return text.String()
}

func (s setting) inURL() (name, text string) {
	text = fmt.Sprint(s.get())
	if s.wso2 == "" {
		return s.key, text
	}
	switch v := s.get().(type) {
	case time.Duration:
		if v%time.Millisecond != 0 {
			return s.key, text
		}
		text = strconv.FormatInt(v.Milliseconds(), 10)
	case Acknowledgement, Transactions:
		for theirs, ours := range wso2Words {
			if ours == text {
				return s.wso2, theirs
			}
		}
	}
	return s.wso2, text
}

func kindOf(d client.Destination) string {
	if d.IsTopic() {
		return "topic"
	}
	return "queue"
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
