package openmq

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
	"github.com/quoratemq/quorate/wire/session"
)

// maxScratchPairs is the longest list of acknowledgements whose memory is kept.
const maxScratchPairs = 4096

// settle acts on an ACKNOWLEDGE or a REDELIVER.
func (c *connection) settle(r request, p *packet.Packet) error {
	var s session.Settlement
	switch kind := p.Int(packet.JMQAckType); {
	case p.Type == packet.Redeliver && !p.Bool(packet.JMQSetRedelivered):
		s.Outcome = session.Released
	case p.Type == packet.Redeliver || kind == packet.AckTypeUndeliverable:
		s.Outcome = session.Failed
	case kind == packet.AckTypeConsumed:
		s.Outcome, s.Transaction = session.Accepted, c.transactionOf(p)
	case kind == packet.AckTypeDead && p.Int(packet.JMQDeadReason) == packet.DeadReasonExpired:
		s.Outcome = session.Expired
	case kind == packet.AckTypeDead:
		s.Outcome = session.Rejected
	default:
		return fmt.Errorf("unknown kind of acknowledgement %d", kind)
	}
	tags, ids, err := c.scratch.findTags(c.consumers, p.Body, s.Outcome != session.Accepted)
	if err != nil {
		return err
	}
	s.Tags, s.IDs = tags, ids
	// In such a session the Java client's receive returns the message only once it has the reply to this.
	s.Early = c.acksEarly && r.wantsReply && s.Outcome == session.Accepted && s.Transaction == nil &&
		len(tags) == 1 && tags[0].Number != 0 && tags[0].Receiver.Session().Mode() == session.AutoAck
	if s.Early {
		c.session.Settle(s, r.finishEarly(tags[0].Number))
	} else {
		c.session.Settle(s, r.done())
	}
	return nil
}

// findTags translates the body of a packet, which names each delivery by its consumer and its message ID.
// It returns those IDs too. Both lists are valid until the next call.
func (s *scratch) findTags(all *consumers, body []byte, inTransactions bool) ([]session.Tag, []message.ID, error) {
	pairs, err := packet.ParsePairs(s.pairs[:0], body)
	slices.SortStableFunc(pairs, func(a, b packet.Pair) int { return cmp.Compare(a.ConsumerID, b.ConsumerID) })
	tags, ids := s.tags[:0], s.ids[:0]
	for i, pair := range pairs {
		if ids = append(ids, pair.MessageID); i+1 < len(pairs) && pairs[i+1].ConsumerID == pair.ConsumerID {
			continue
		}
		if receiver := all.find(pair.ConsumerID); receiver != nil {
			tags = receiver.Find(tags, ids[len(tags):], inTransactions)
		} else {
			tags = append(tags, make([]session.Tag, len(ids)-len(tags))...)
		}
	}
	if len(pairs) <= maxScratchPairs {
		s.pairs, s.tags, s.ids = pairs, tags, ids
	}
	return tags, ids, err
}

// finishEarly follows the reply to an early acknowledgement with a PING that has the number of its tag.
// The client reads packets in order, so its PING_REPLY shows that it has the reply.
func (r request) finishEarly(number uint64) session.Done {
	return func(err error) {
		if err != nil {
			r.finish(err)
			return
		}
		ping := packet.New(packet.Ping)
		ping.Flags, ping.CID = packet.FlagWantsReply, int64(number)
		r.c.out.replyOK(r.kind, r.cid, ping)
	}
}
