package openmq

import "github.com/quoratemq/quorate/wire/openmq/packet"

// acknowledgeEarly reports whether it took an ACKNOWLEDGE. In an auto-acknowledging session
// the Java client's receive returns the message only once it has the reply to this.
func (c *connection) acknowledgeEarly(r request, p *packet.Packet) bool {
	if !c.acksEarly || !r.wantsReply || p.TransactionID != 0 || len(p.Body) != packet.PairSize ||
		p.Int(packet.JMQAckType) != packet.AckTypeConsumed {
		return false
	}
	refs, err := c.scratch.parseRefs(p.Body)
	return err == nil && c.session.AcknowledgeEarly(refs[0], r.finishEarlyAck)
}

// finishEarlyAck follows the reply with a PING. The client reads packets in
// order, so its PING_REPLY shows that it has the reply.
func (r request) finishEarlyAck(receipt int64, err error) {
	if err != nil {
		r.finish(err)
		return
	}
	ping := packet.New(packet.Ping)
	ping.Flags, ping.CID = packet.FlagWantsReply, receipt
	r.c.out.replyOK(r.kind, r.cid, ping)
}
