package packet

import (
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
)

// The Java classes that a consumer makes destinations from.
const (
	queueClass          = "com.sun.messaging.Queue"
	topicClass          = "com.sun.messaging.Topic"
	temporaryQueueClass = "com.sun.messaging.jmq.jmsclient.TemporaryQueueImpl"
	temporaryTopicClass = "com.sun.messaging.jmq.jmsclient.TemporaryTopicImpl"
)

// Message returns the JMS message in a packet whose type IsMessage, without
// validating it. The result shares Properties and Body with p.
//
// A message that was received and then sent again still has the fields of that delivery, such as its count.
// The result leaves them out, and the JMSXDeliveryCount property is removed from p too.
func (p *Packet) Message() message.Message {
	p.Properties.Delete(DeliveryCountProperty)
	m := message.Message{
		ID:            p.ID,
		Destination:   message.Destination{Kind: message.Topic, Name: p.Destination},
		CorrelationID: p.CorrelationID,
		Type:          p.JMSType,
		Priority:      p.Priority,
		Persistent:    p.Flags.Has(FlagPersistent),
		Compressed:    p.Flags.Has(FlagCompressed),
		Expiration:    p.Expiration,
		DeliveryTime:  p.DeliveryTime,
		Properties:    p.Properties,
		BodyKind:      message.BodyKind(p.Type),
		Body:          p.Body,
	}
	if p.Flags.Has(FlagQueue) {
		m.Destination.Kind = message.Queue
	}
	if p.ReplyTo != "" {
		m.ReplyTo = message.Destination{Kind: p.replyToKind(m.Destination.Kind), Name: p.ReplyTo}
	}
	return m
}

func (p *Packet) replyToKind(fallback message.DestinationKind) message.DestinationKind {
	switch {
	case strings.Contains(p.ReplyToClass, "Queue"):
		return message.Queue
	case strings.Contains(p.ReplyToClass, "Topic"):
		return message.Topic
	case strings.HasPrefix(p.ReplyTo, message.TemporaryPrefix+"queue/"):
		return message.Queue
	case strings.HasPrefix(p.ReplyTo, message.TemporaryPrefix+"topic/"):
		return message.Topic
	}
	return fallback
}

// SetMessage makes p the packet that carries m, sharing its Properties and Body.
// The caller adds what belongs to one send or delivery, such as CID.
func (p *Packet) SetMessage(m *message.Message) {
	*p = Packet{}
	p.Type, p.Priority, p.ID = Type(m.BodyKind), m.Priority, m.ID
	p.Expiration, p.DeliveryTime = m.Expiration, m.DeliveryTime
	p.Destination, p.DestinationClass = m.Destination.Name, classOf(m.Destination)
	p.ReplyTo, p.ReplyToClass = m.ReplyTo.Name, classOf(m.ReplyTo)
	p.CorrelationID, p.JMSType = m.CorrelationID, m.Type
	p.Properties, p.Body = m.Properties, m.Body
	if m.Destination.Kind == message.Queue {
		p.Flags |= FlagQueue
	}
	if m.Persistent {
		p.Flags |= FlagPersistent
	}
	if m.Compressed {
		p.Flags |= FlagCompressed
	}
}

func classOf(d message.Destination) string {
	switch {
	case d.Kind == message.Queue && d.Temporary():
		return temporaryQueueClass
	case d.Kind == message.Queue:
		return queueClass
	case d.Kind == message.Topic && d.Temporary():
		return temporaryTopicClass
	case d.Kind == message.Topic:
		return topicClass
	}
	return ""
}
