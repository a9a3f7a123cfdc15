// Package address reads and writes the forms in which other brokers' users name a destination.
//
//	orders, prices::audit                                         Artemis
//	queue://orders, topic://prices                                ActiveMQ
//	/queues/orders, /exchanges/amq.topic/prices, /queue/orders    RabbitMQ, and the last also STOMP
//
// Invariant: ActiveMQ's forms take the name as it is, so every destination has an address, whatever its name looks like.
package address

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
)

// Use is what is known about an address beside its text.
type Use struct {
	// Kind is the kind that the client stated, or zero. A form that has a kind overrules it.
	Kind message.DestinationKind
	// Source says that it is consumed from, so # is the wildcard that it is on Artemis and RabbitMQ.
	Source bool
}

// Exists reports whether there is such a destination or alias.
type Exists func(message.Destination) bool

// Parse returns the destination of an address, and the subscription if it names one. It does not validate the name.
func Parse(text string, use Use, exists Exists) (d message.Destination, subscription string, err error) {
	if d, found := cutScheme(text); found {
		return d, "", needName(d)
	}
	if rest, temporary := strings.CutPrefix(text, message.TemporaryPrefix); temporary {
		kind, _, _ := strings.Cut(rest, "/")
		return message.Destination{Kind: cmp.Or(kindNamed(kind), use.Kind, message.Queue), Name: text}, "", nil
	}
	d, found, err := cutRabbitMQ(text)
	if !found {
		d, subscription = parseBare(text, use, exists)
	}
	if err == nil && use.Source && d.Kind == message.Topic {
		d.Name, err = translateHash(d.Name)
	}
	return d, subscription, cmp.Or(err, needName(d))
}

func needName(d message.Destination) error {
	if d.Name == "" {
		return errors.New("it names no destination")
	}
	return nil
}

func kindNamed(word string) message.DestinationKind {
	switch word {
	case "queue":
		return message.Queue
	case "topic":
		return message.Topic
	}
	return 0
}

func queue(name string) message.Destination {
	return message.Destination{Kind: message.Queue, Name: name}
}

func topic(name string) message.Destination {
	return message.Destination{Kind: message.Topic, Name: name}
}

func cutScheme(text string) (_ message.Destination, found bool) {
	word, name, found := strings.Cut(text, "://")
	d := message.Destination{Kind: kindNamed(word), Name: name}
	return d, found && d.Kind != 0
}

// CutPath reads /queue/NAME and /topic/NAME, and their temporary forms /temp-queue/NAME and /temp-topic/NAME.
func CutPath(text string) (d message.Destination, temporary, found bool) {
	path, rooted := strings.CutPrefix(text, "/")
	word, name, named := strings.Cut(path, "/")
	word, temporary = strings.CutPrefix(word, "temp-")
	d = message.Destination{Kind: kindNamed(word), Name: name}
	return d, temporary, rooted && named && d.Kind != 0
}

// cutRabbitMQ reads RabbitMQ's forms. Only those of its version 4, which have the plural, are percent-encoded.
func cutRabbitMQ(text string) (d message.Destination, found bool, err error) {
	if d, temporary, found := CutPath(text); found && temporary {
		return d, true, errors.New("a temporary destination is made by a dynamic link")
	} else if found {
		return d, true, nil
	}
	if name, found := strings.CutPrefix(text, "/amq/queue/"); found {
		return queue(name), true, nil
	}
	path, rooted := strings.CutPrefix(text, "/")
	word, rest, named := strings.Cut(path, "/")
	switch exchange, key, _ := strings.Cut(rest, "/"); {
	case !rooted || !named || word != "queues" && word != "exchanges" && word != "exchange":
		return d, false, nil
	case word == "queues":
		d = queue(rest)
	case exchange == "amq.topic":
		d = topic(key)
	case exchange == "" || exchange == "amq.default":
		d = queue(key)
	default:
		return d, true, errors.New("the only exchanges are amq.topic and the default one")
	}
	if word != "exchange" {
		d.Name, err = url.PathUnescape(d.Name)
	}
	return d, true, err
}

// parseBare reads Artemis's forms. There a queue belongs to an address, and ADDRESS::QUEUE names both. JMS clients
// call that a queue even if it is a topic's subscription.
func parseBare(text string, use Use, exists Exists) (d message.Destination, subscription string) {
	if name, inner, _ := strings.Cut(text, "::"); inner != "" {
		if use.Kind != message.Topic && (name == inner || !exists(topic(name)) && exists(queue(inner))) {
			return queue(inner), ""
		}
		return topic(name), inner
	}
	switch {
	case use.Kind != 0:
		return message.Destination{Kind: use.Kind, Name: text}, ""
	case exists(queue(text)):
		return queue(text), ""
	case topic(text).Wildcard() || use.Source && hasHash(text) || exists(topic(text)):
		return topic(text), ""
	}
	return queue(text), ""
}

func hasHash(name string) bool {
	return strings.Contains(name, "#") && slices.Contains(strings.Split(name, "."), "#")
}

// translateHash turns the wildcard #, which is any number of segments, into >.
func translateHash(name string) (string, error) {
	stem, last := strings.CutSuffix(name, ".#")
	switch {
	case name == "#":
		return ">", nil
	case hasHash(stem):
		return "", errors.New("the wildcard # must come last; ** stands for one or more segments anywhere")
	case last:
		return stem + ">", nil
	}
	return name, nil
}

// Format returns an address of d for a client that is also told its kind. It is the bare name unless that looks like another form.
func Format(d message.Destination) string {
	return format(d, d.Kind, func(message.Destination) bool { return false })
}

// FormatAlone is Format for a client that sees nothing but the address.
func FormatAlone(d message.Destination, exists Exists) string { return format(d, 0, exists) }

func format(d message.Destination, told message.DestinationKind, exists Exists) string {
	if read, _, err := Parse(d.Name, Use{Kind: told, Source: true}, exists); err == nil && read == d || d.Name == "" {
		return d.Name
	}
	return d.Kind.String() + "://" + d.Name
}

// Temporaries returns how the names of an owner's temporary destinations begin. Such a name is its own address.
func Temporaries(kind message.DestinationKind, owner string) string {
	return message.TemporaryPrefix + kind.String() + "/" + owner + "/"
}
