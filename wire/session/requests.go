package session

import (
	"strings"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/internal/messageid"
)

const (
	// maxRequests bounds each of the two tables of requests, and maxRequestID the size of a sender's ID in them.
	maxRequests  = 1 << 15
	maxRequestID = 256
)

// requests lets a reply name its request by the ID that the requester knows.
//
// A client of OpenMQ or STOMP sees only the broker's ID of a message, and that is what it copies into its reply's
// correlation ID. So the node that gave it the request remembers the sender's ID, and adds that to the reply. The node that
// took the request remembers it too, in case the reply goes through a third. It is safe for concurrent use.
type requests struct {
	// Messages without a reply-to are seldom answered. They have their own table, so that they push out no request.
	withReplyTo, others *lru.Cache[message.ID, string]
	// used keeps the locks out of the way while no client has an ID of its own.
	used atomic.Bool
}

func newRequests() *requests {
	all := new(requests)
	all.withReplyTo, _ = lru.New[message.ID, string](maxRequests) // it fails only for a size below one
	all.others, _ = lru.New[message.ID, string](maxRequests)
	return all
}

func (all *requests) remember(m *message.Message) {
	if m.SenderID == "" || len(m.SenderID) > maxRequestID {
		return
	}
	table := all.withReplyTo
	if m.ReplyTo == (message.Destination{}) {
		table = all.others
	}
	table.Add(m.ID, m.SenderID)
	all.used.Store(true)
}

// correlate sets the RequestID of a reply to a message that is remembered.
func (all *requests) correlate(m *message.Message) {
	if !all.used.Load() || !strings.HasPrefix(m.CorrelationID, "ID:") {
		return
	}
	if id, ok := messageid.Parse(m.CorrelationID); ok {
		senderID, found := all.withReplyTo.Peek(id)
		if !found {
			senderID, _ = all.others.Peek(id)
		}
		m.RequestID = body.CorrelationIDFor(senderID)
	}
}

// noteSend is for a message that is about to be stored.
func (all *requests) noteSend(m *message.Message) {
	if m.Encoding == message.JMS {
		all.correlate(m)
	} else if m.ReplyTo != (message.Destination{}) {
		all.remember(m)
	}
}
