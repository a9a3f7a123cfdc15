package session

import (
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
)

// reviewPause lets a burst of changes share one walk of all connections.
const reviewPause = 20 * time.Millisecond

var errDeleted = fmt.Errorf("%w: it was deleted, or moved to another partition", ErrNoDestination)

// followCatalog applies changes of users, rights and settings to the connections that are idle.
func (b *Broker) followCatalog() {
	for {
		_, changed := b.cluster.WatchCatalog()
		for _, c := range b.snapshot() {
			c.mu.Lock()
			c.review()
			c.mu.Unlock()
		}
		select {
		case <-changed:
		case <-b.closing:
			return
		}
		select {
		case <-time.After(reviewPause):
		case <-b.closing:
			return
		}
	}
}

// review brings the connection up to date with the catalog, which may end it. The lock must be held.
func (c *Connection) review() {
	if latest := c.broker.cluster.Catalog(); latest != c.catalog && !c.over {
		if err := c.adopt(latest); err != nil {
			c.dropLocked(fmt.Errorf("%w: %s", ErrEvicted, err.Error()))
		}
	}
}

// adopt returns why the connection cannot go on under a catalog. Clients cannot
// be told that one consumer has ended, so that ends the connection too.
func (c *Connection) adopt(latest *meta.Catalog) error {
	var checked uint64
	if c.catalog != nil && c.catalog.RulesRevision() == latest.RulesRevision() {
		checked = c.catalog.Revision()
	}
	identity, valid := c.options.Identity.Refresh(accounts{latest})
	c.catalog, c.identity, c.admin = latest, identity, valid && identity.Admin()
	switch {
	case !valid && identity.Guest:
		return errors.New("the cluster now has users, and guest is not one of them")
	case !valid:
		return fmt.Errorf("user %q has been removed", identity.Name)
	}
	for _, con := range c.consumers {
		if err := c.reviewConsumer(con, checked); err != nil {
			return err
		}
	}
	for _, tx := range c.transactions {
		for _, load := range tx.loads {
			if err := c.reviewPlace(&load.place, settings.Write); err != nil {
				tx.doom(err)
			}
			load.settings = c.settingsOf(load.place)
		}
	}
	for _, l := range c.lobbies {
		if err := c.reviewPlace(&l.place, settings.Write); err != nil {
			c.turnOut(l, err)
		}
	}
	return nil
}

// reviewConsumer takes it that a wildcard's topics have been checked up to a revision.
func (c *Connection) reviewConsumer(con *consumer, checked uint64) error {
	at := &con.place
	// A closed consumer can still acknowledge, so it needs the right, though not its destination.
	if present := c.follow(at); !present && !con.closed {
		return about(at.name.String(), errDeleted)
	}
	if !at.name.Wildcard() || !c.admin && c.rightsOnPattern(at.name.Name, checked)&settings.Read == 0 {
		if err := c.require(*at, settings.Read); err != nil {
			return err
		}
	}
	s := c.settingsOf(con.place)
	con.flowLimit, con.timesOut = int(s.ConsumerFlowLimit), con.timesOut || s.AckTimeout > 0
	c.setAckTimeout(con, s.AckTimeout)
	con.makesRoom = s.MaxDepth > 0 || s.MaxBytes > 0
	con.pacedByAcks = s.InOrder || s.MaxUnacked > 0 || con.makesRoom || s.AckTimeout > 0
	return nil
}

func (c *Connection) reviewPlace(p *place, wanted settings.Rights) error {
	if !c.follow(p) {
		return about(p.name.String(), errDeleted)
	}
	return c.require(*p, wanted)
}

// follow gives a place its latest record, and reports whether it is still where it was.
func (c *Connection) follow(p *place) bool {
	old := p.record
	if old == nil {
		return true
	}
	latest := c.catalog.Lookup(p.name)
	if latest == nil || latest.Created != old.Created || latest.Partition != old.Partition {
		return false
	}
	p.record = latest
	return true
}
