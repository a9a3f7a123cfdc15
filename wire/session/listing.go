package session

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// ConnectionInfo describes a connection at one moment.
type ConnectionInfo struct {
	// ID is the one that partitions know. It is safe to show.
	ID                      uint64
	User, ClientID          string
	Protocol, Agent, Remote string
	TLS                     bool
	// Certificate is the subject of the client's, if it showed one.
	Certificate         string
	Since               time.Time
	Sessions, Producers int
	// Paused says that its sends are held back.
	Paused bool
	// Slowed is empty unless it is being slowed, and SlowedReason then explains that.
	Slowed       Cause
	SlowedReason string
	Consumers    []ConsumerInfo
	Transactions []TransactionInfo
}

// ConsumerInfo describes an open consumer.
type ConsumerInfo struct {
	// Buffered messages wait at the node, and Unacknowledged ones are with the client.
	Buffered, Unacknowledged int
}

// TransactionInfo describes a transaction that has work waiting at this node.
type TransactionInfo struct {
	ID int64
	// XID is empty for a local one.
	XID                     XID
	Began                   time.Time
	Sends, Acknowledgements int
}

// Connections describes this node's connections, in order of ID.
func (b *Broker) Connections() []ConnectionInfo {
	var list []ConnectionInfo
	for _, c := range b.snapshot() {
		c.pipe.locked(func() { list = append(list, c.describe()) })
	}
	slices.SortFunc(list, func(a, b ConnectionInfo) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// CloseConnection ends the connection with a ConnectionInfo's ID, and reports
// whether this node had it. Its messages return, and its client may reconnect.
func (b *Broker) CloseConnection(id uint64) (found bool) {
	for _, c := range b.snapshot() {
		if c.ID() == id {
			_ = c.pipe.drop(fmt.Errorf("%w: an administrator asked for it", ErrEvicted))
			found = true
		}
	}
	return found
}

func (c *Connection) describe() ConnectionInfo {
	o := &c.options
	info := ConnectionInfo{
		ID: c.ID(), User: o.Identity.Name, ClientID: c.access.clientID, Protocol: o.Protocol, Agent: o.Agent,
		Remote: o.Peer.Address.String(), TLS: o.Peer.TLS != nil, Certificate: o.Peer.Certificate(),
		Since: c.since, Sessions: len(c.sessions), Paused: c.pipe.backlog.paused,
	}
	info.Slowed, info.SlowedReason = c.slowed()
	for s := range c.sessions {
		info.Producers += s.senders
	}
	for r := range c.dispatcher.receivers {
		if !r.closed {
			info.Consumers = append(info.Consumers, ConsumerInfo{Buffered: len(r.buffer), Unacknowledged: r.unsettled.count})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(c.transactions.byID)) {
		if tx := c.transactions.byID[id]; tx.messages+len(tx.acks) > 0 {
			info.Transactions = append(info.Transactions, TransactionInfo{
				ID: id, XID: tx.xid, Began: tx.began, Sends: tx.messages, Acknowledgements: len(tx.acks),
			})
		}
	}
	return info
}
