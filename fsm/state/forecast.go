package state

import (
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

const (
	// About what it takes to store a message in one subscription, and to pass over one.
	copyCost, visitCost = 200 * time.Nanosecond, 20 * time.Nanosecond
	// maxCountedBacklog is the most that one subscription adds to a Forecast's Backlog.
	maxCountedBacklog = 10_000

	// MaxSurplusCost bounds by how much a message may cost more to match than a usual one. So a
	// usual one is never refused, whatever the subscriptions: MaxSelectorLoad bounds those.
	MaxSurplusCost = 50 * time.Millisecond

	// MaxStagedCopies bounds the records that one commit stores in a partition. Only a send to more than
	// manySubscriptions is refused for it: the other records are bounded by the memory of their node.
	MaxStagedCopies   = 1_000_000
	manySubscriptions = 16
)

// Forecast is what a command would do if it were applied now. A leader uses it to deliver a message in the entry that
// stores it, and to bound the work of a round. Replicas need not agree on it.
type Forecast struct {
	// Fed are the queues that may get a ready message.
	Fed []QueueID
	// Matching estimates the time to find a topic's subscriptions, and Storing the time to give each its copy.
	Matching, Storing time.Duration
	// Topic is the topic or the pattern that has the most of the subscriptions concerned.
	Topic string
	// Backlog counts the messages that the Fed subscriptions have. It is large only if many of them have many.
	Backlog int
	// TooCostly says that the message passes MaxSurplusCost.
	TooCostly bool

	decoder Decoder
}

// Cost estimates the time that the command takes beyond that of an ordinary one.
func (f *Forecast) Cost() time.Duration { return f.Matching + f.Storing }

// Forecast fills in f for an encoded command of a session. That takes about as long as f.Matching. It stops as soon as
// f.Matching passes limit or f.TooCostly is set, and then only f.Topic is complete.
func (s *State) Forecast(f *Forecast, id SessionID, command []byte, limit time.Duration) {
	f.Fed, f.Matching, f.Storing, f.Topic, f.Backlog, f.TooCostly = f.Fed[:0], 0, 0, "", 0, false
	r := codec.NewReader(command)
	var tx *transaction
	switch kind := r.Byte(); kind {
	case kindSend:
		if r.Uint(); message.DestinationKind(r.Byte()) != message.Queue {
			s.Queues.forecastPublish(f, command, limit)
		} else if q := s.Queues.byName[string(r.Bytes())]; q != nil {
			f.Fed = append(f.Fed, q.id)
		}
	case kindCommit, kindDecide, kindDecideSend:
		if sess := s.Clients.sessions[id]; sess != nil {
			if conn, serial := sess.connections[r.Uint()], r.Word(); conn != nil && kind == kindCommit {
				tx = conn.open[serial]
			} else if conn != nil {
				tx = s.Transactions.prepared[TxID{Connection: conn.client.id, Serial: serial}]
			}
		}
	case kindFinish:
		r.Uint()
		tx = s.Transactions.prepared[TxID{Connection: r.Word(), Serial: r.Word()}]
	}
	if tx != nil && tx.crowdedTopic != "" {
		f.Topic, f.Storing = tx.crowdedTopic, time.Duration(len(tx.sends))*copyCost
	}
}

func (qs *Queues) forecastPublish(f *Forecast, command []byte, limit time.Duration) {
	ts := &qs.topics
	_, decoded, err := f.decoder.Decode(command, format.Latest)
	c, _ := decoded.(*Send)
	defer func() { f.decoder.send.Data = nil }() // so that the command can be freed
	if err != nil {
		return
	}
	if c.Forward.Subscription != "" { // it goes to that one, and past no selector
		if q := qs.byKey[c.Forward.Subscription]; q != nil {
			f.Fed = append(f.Fed, q.id)
		}
		return
	}
	sets, surplus := ts.covering(c.Destination, min(limit, MaxSurplusCost))
	f.Topic, f.Matching = c.Destination.Name, surplus
	largest, all := 0, 0
	for _, set := range sets {
		if all += set.queues.Len(); set.queues.Len() > largest {
			f.Topic, largest = set.name, set.queues.Len()
		}
	}
	if len(c.Data) == 0 { // the leader has left it out, so each subscription at most counts it
		f.Storing = time.Duration(all) * visitCost
		return
	}
	if f.TooCostly = surplus > MaxSurplusCost; f.TooCostly {
		return
	}
	p := publication{data: c.Data, clientID: c.ClientID, scratch: &ts.scratch}
	for q := range candidates(sets, &p) {
		if f.Matching += visitCost; q.subscription.selector != nil {
			cost := q.subscription.selector.Cost(p.message())
			f.Matching, surplus = f.Matching+cost, surplus+max(cost-q.subscription.selector.UsualCost(), 0)
		}
		if f.TooCostly = surplus > MaxSurplusCost; f.TooCostly || f.Matching > limit {
			return
		}
		if q.subscription.selects(&p) {
			f.Fed, f.Storing = append(f.Fed, q.id), f.Storing+copyCost
			f.Backlog += min(q.depth+q.reserved, maxCountedBacklog)
		}
	}
}

// Subscribes reports whether an encoded command is a Subscribe, which can change the Forecast of later ones.
func Subscribes(command []byte) bool { return command[0] == kindSubscribe }

// Publishes reports whether an encoded command is a send to a topic.
func Publishes(command []byte) bool {
	r := codec.NewReader(command)
	kind, _ := r.Byte(), r.Uint()
	return kind == kindSend && message.DestinationKind(r.Byte()) == message.Topic
}

// RefuseAsTooCostly returns what a leader logs in place of a send that would take too long to match. The send then
// ends in TooCostly on every replica and in its turn; see StripData.
func RefuseAsTooCostly(command []byte) []byte {
	handle, decoded, _ := DecodeCommand(command)
	send, ok := decoded.(*Send)
	if !ok {
		return command
	}
	send.TooCostly, send.Data = true, nil
	return AppendCommand(nil, handle, send)
}
