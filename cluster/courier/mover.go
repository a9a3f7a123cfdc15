package courier

import (
	"context"
	"fmt"

	"github.com/quoratemq/quorate/cluster/link"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

var deadMessageQueue = message.Destination{Kind: message.Queue, Name: state.DeadMessageQueue}

// mover carries the outbox to the dead message queue.
type mover struct {
	leader *partition.Leader
	router Router
	moved  uint64 // the last position that the target has committed
}

func (m *mover) move(t *trip) (done bool, err error) {
	for {
		letters, err := m.leader.DeadLetters(m.moved)
		if err != nil || len(letters) == 0 {
			return err == nil, err
		}
		if err := m.carry(t, letters); err != nil {
			return false, err
		}
	}
}

func (m *mover) carry(t *trip, letters []partition.DeadLetter) error {
	ctx, cancel := context.WithTimeout(t.ctx, errandTimeout)
	defer cancel()
	target, err := m.router.Locate(ctx, deadMessageQueue, true)
	if err != nil {
		return err
	}
	lane, err := t.lane(target)
	if err != nil {
		return err
	}
	pending := make([]link.Pending, len(letters))
	for i, letter := range letters {
		send := state.Send{
			Destination: deadMessageQueue,
			Transfer:    state.Transfer{Source: m.leader.ID(), Position: letter.Position, Expendable: letter.Reason == state.Expired},
		}
		pending[i] = lane.StartEncoded(lane.EncodeSend(nil, send, epitaph(letter))...)
	}
	defer func() { m.leader.Transferred(m.moved) }()
	for i, answer := range pending {
		result, err := answer.Wait(ctx)
		if err != nil {
			return err
		}
		if result.Status != state.OK {
			return fmt.Errorf("the dead message queue answered %s", result.Status)
		}
		m.moved = letters[i].Position
	}
	return nil
}

// epitaph returns the message as the dead message queue keeps it. Its
// destination still names its origin, and it neither waits nor expires again.
func epitaph(letter partition.DeadLetter) *message.Message {
	m := new(message.Message)
	if m.Decode(letter.Data) != nil {
		*m = message.Message{Destination: deadMessageQueue, BodyKind: message.BytesBody, Body: letter.Data}
	}
	m.Expiration, m.DeliveryTime = 0, 0
	reason, comment := "UNDELIVERABLE", "its consumer gave up on it"
	switch letter.Reason {
	case state.Expired:
		reason, comment = "EXPIRED", "its time to live ran out"
	case state.Failed:
		comment = fmt.Sprintf("it failed after %d redeliveries", state.RedeliveryLimit)
	default:
	}
	m.Properties.Set("JMS_SUN_DMQ_UNDELIVERED_REASON", message.String(reason))
	m.Properties.Set("JMS_SUN_DMQ_UNDELIVERED_COMMENT", message.String(comment))
	m.Properties.Set("JMS_SUN_DMQ_UNDELIVERED_TIMESTAMP", message.Long(letter.At))
	m.Properties.Set("JMS_SUN_DMQ_DELIVERY_COUNT", message.Int(int32(letter.Record.Deliveries)))
	m.Properties.Set("JMS_SUN_DMQ_BODY_TRUNCATED", message.Bool(false))
	return m
}
