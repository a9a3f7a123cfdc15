package listener

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/quoratemq/quorate/wire/client"
)

// Delivery is a message in a handler's hands. The handler may keep the Message,
// but the methods work only until it returns.
type Delivery struct {
	*client.Message
	// ContentType follows [Config.ContentType], and is empty if no rule applies.
	ContentType string
	// Worker numbers the listener's workers from 1, and no number is used twice.
	Worker int
	// Transaction is nil unless the listener has [TransactionsXA].
	Transaction Transaction

	settled atomic.Bool  // the handler has begun to acknowledge
	mu      sync.RWMutex // keeps a late send out of the next message's transaction
	worker  *worker      // nil once the handler has returned
}

// delivery wraps a copy of m, so that a handler's changes affect neither a retry nor the reply's address.
func (w *worker) delivery(m *client.Message) *Delivery {
	own := *m
	own.Properties = w.config.Hyphens.incoming(m.Properties)
	return &Delivery{Message: &own, ContentType: w.config.ContentType.of(&own), Worker: w.id, worker: w}
}

func (d *Delivery) expire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.worker = nil
}

// Send sends a message as [client.Session.Send] does, in the delivery's
// transaction if there is one.
func (d *Delivery) Send(ctx context.Context, to client.Destination, m *client.Message, options ...client.SendOption) (client.MessageID, error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.worker == nil {
		return client.MessageID{}, fmt.Errorf("%w: the handler has returned", client.ErrClosed)
	}
	return d.worker.send(ctx, to, m, options)
}

// Ack is [client.Message.Ack], for a listener with [AckClient].
func (d *Delivery) Ack(ctx context.Context) error {
	d.settled.Store(true)
	return d.Message.Ack(ctx)
}

// AckAsync is [client.Message.AckAsync], for a listener with [AckClient].
func (d *Delivery) AckAsync() *client.Confirmation {
	d.settled.Store(true)
	return d.Message.AckAsync()
}

// DeadLetter is [client.Message.DeadLetter], for a listener with [AckClient].
func (d *Delivery) DeadLetter(ctx context.Context) error {
	err := d.Message.DeadLetter(ctx)
	if err == nil {
		d.settled.Store(true)
	}
	return err
}

// ContentTypeRules give a message its content type. The first that yields one
// counts, so a Default alone is a constant.
type ContentTypeRules struct {
	// Property names a message property that holds it.
	Property string
	// Text and Bytes are for those kinds of body.
	Text, Bytes string
	Default     string
}

func (r ContentTypeRules) of(m *client.Message) string {
	byKind := ""
	if m.Kind() == client.TextBody {
		byKind = r.Text
	} else if m.Kind() == client.BytesBody {
		byKind = r.Bytes
	}
	return cmp.Or(m.Properties[r.Property].String(), byKind, r.Default)
}

// Hyphens says what becomes of the properties that a listener sends with a hyphen
// in their name, which JMS does not allow and a selector cannot test.
type Hyphens string

// The ways to treat hyphens.
const (
	HyphensNone    Hyphens = "none"    // they are sent as they are
	HyphensReplace Hyphens = "replace" // each travels as _DASHED_, and is restored on receipt
	HyphensDelete  Hyphens = "delete"  // the property is left out
)

// dashed is what WSO2 writes, so that the two can exchange messages.
const dashed = "_DASHED_"

func (h Hyphens) outgoing(m *client.Message) *client.Message {
	if h == HyphensNone || m == nil {
		return m
	}
	out := *m
	if h == HyphensReplace {
		out.Properties = renamed(m.Properties, "-", dashed)
	} else {
		out.Properties = maps.Clone(m.Properties)
		maps.DeleteFunc(out.Properties, func(name string, _ client.Value) bool { return strings.Contains(name, "-") })
	}
	return &out
}

// incoming always returns a copy.
func (h Hyphens) incoming(properties client.Properties) client.Properties {
	if h == HyphensReplace {
		return renamed(properties, dashed, "-")
	}
	return maps.Clone(properties)
}

// renamed replaces text in names, except where that would overwrite another property.
func renamed(properties client.Properties, from, to string) client.Properties {
	out := maps.Clone(properties)
	for name, value := range properties {
		changed := strings.ReplaceAll(name, from, to)
		if _, taken := out[changed]; !taken {
			delete(out, name)
			out[changed] = value
		}
	}
	return out
}
