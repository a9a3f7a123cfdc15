package session

import (
	"context"
	"fmt"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
)

type producer struct {
	session *jmsSession
	// destination is as the client names it.
	destination message.Destination

	// The rest holds for this catalog only.
	catalog *meta.Catalog
	// targets is the destination itself, or the topics that its wildcard matches.
	targets []target
	// replyTo is the last that the user was found to be allowed.
	replyTo message.Destination
}

type target struct {
	place
	partition uint32
	settings  *settings.Settings
}

func (t *target) limited() bool { return t.settings.MaxDepth > 0 || t.settings.MaxBytes > 0 }
func (t *target) blocks() bool  { return t.settings.WhenFull == settings.Block && t.limited() }
func (t *target) rejects() bool { return t.settings.WhenFull == settings.Reject && t.limited() }

// AddProducer starts a producer, and creates its destination if that is an ordinary one.
func (c *Connection) AddProducer(ctx context.Context, session int64, d message.Destination) (int64, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	p, err := c.openProducer(ctx, d)
	if err == nil && d.Temporary() {
		err = c.probe(ctx, p.targets[0].name, p.targets[0].partition)
	}
	if err != nil {
		return 0, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if p.session, err = c.session(session); err != nil {
		return 0, err
	}
	id := c.newProducerID(p.session)
	c.cacheProducer(id, p)
	return id, nil
}

// openProducer returns a producer that has no session yet. The lock must not be held.
func (c *Connection) openProducer(ctx context.Context, d message.Destination) (*producer, error) {
	meant, err := c.resolveTemporary(ctx, d)
	if err != nil {
		return nil, err
	}
	at, partitions, err := c.open(ctx, meant, opening{needs: settings.Write, create: true})
	if err != nil {
		return nil, err
	}
	if d.Wildcard() {
		if _, err := c.broker.cluster.Refresh(ctx); err != nil {
			return nil, fmt.Errorf("%w: listing the topics: %w", ErrUnavailable, err)
		}
	}
	return &producer{destination: d, targets: []target{{place: at, partition: partitions[0]}}}, nil
}

// RemoveProducer ends a producer. Its sends still take effect.
func (c *Connection) RemoveProducer(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.producers, id)
}

// BodyLimit returns the largest body that d takes, so that a front end can refuse a larger one unread.
func (c *Connection) BodyLimit(d message.Destination) int {
	if d.Wildcard() {
		return message.MaxBodySize
	}
	return int(c.broker.cluster.Catalog().SettingsOf(d).MaxMessageSize)
}

// aim brings a producer up to date with the catalog. If its destination has gone, or
// its alias leads elsewhere, it lets go of the lock while it looks again.
func (c *Connection) aim(p *producer) error {
	p.catalog, p.replyTo = nil, message.Destination{}
	if p.destination.Wildcard() {
		return c.expand(p)
	}
	t := p.targets[0]
	if gone := c.gone[t.name]; gone || !c.follow(&t.place) || c.catalog.Lookup(p.destination) != t.record {
		ctx, cancel := bounded(c.alive)
		defer cancel()
		c.mu.Unlock()
		at, partitions, err := c.open(ctx, p.destination, opening{needs: settings.Write, create: true, afresh: gone})
		c.mu.Lock()
		if err != nil {
			return err
		}
		delete(c.gone, t.name)
		t = target{place: at, partition: partitions[0]}
	}
	if err := c.reviewPlace(&t.place, settings.Write); err != nil {
		return err
	}
	t.settings = c.settingsOf(t.place)
	p.catalog, p.targets = c.catalog, []target{t}
	return nil
}

// expand aims a wildcard producer at the topics that this node knows of.
func (c *Connection) expand(p *producer) error {
	if err := c.require(place{name: p.destination}, settings.Write); err != nil {
		return err
	}
	p.catalog, p.targets = c.catalog, nil
	for d := range c.catalog.Destinations(message.Topic, "") {
		if message.MatchTopic(p.destination.Name, d.Name.Name) {
			p.targets = append(p.targets, target{place: place{name: d.Name, record: d}, partition: d.Partition, settings: d.Settings})
		}
	}
	return nil
}

// maxGone bounds what noteGone remembers. To forget a destination costs at most one more refused send.
const maxGone = 1024

// noteGone has the producers of a destination look for it again, since its
// partition has heard of a change before this node's catalog.
func (c *Connection) noteGone(d message.Destination) {
	if c.gone[d] {
		return
	}
	if len(c.gone) >= maxGone {
		clear(c.gone)
	}
	for _, p := range c.producers {
		if !p.destination.Wildcard() && p.targets[0].name == d {
			c.gone[d], p.catalog = true, nil
		}
	}
}
