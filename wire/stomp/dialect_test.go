package stomp

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// sendOn sends a received message with all its headers, but for those that are given.
func (p *peer) sendOn(m *frame.Frame, destination string, headers ...string) {
	p.t.Helper()
	f := sendFrame(destination, string(m.Body), headers...)
	given := *f
	for _, h := range m.Headers {
		if _, replaced := given.Lookup(h.Name); !replaced {
			f.Add(h.Name, h.Value)
		}
	}
	p.confirm(f)
}

func TestLifetimes(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	p := f.connect().subscribe(queue)
	for _, header := range []string{"expires", "expiration", "JMSExpiration"} {
		p.send(queue, header, header, "90000")
		p.send(queue, "behind it")
		m := p.receive(header)
		sent, _ := strconv.ParseInt(m.Get("timestamp"), 10, 64)
		p.has(m, "expires", fmt.Sprint(sent+90000))
		p.receive("behind it", "expires", "0")
		p.sendOn(m, queue)
		p.receive(header, "expires", m.Get("expires"))
	}
}

func TestOtherBrokersNamesForJMSHeaders(t *testing.T) {
	f, name := startPlain(t), uniqueName()
	p := f.connect()
	p.do(frame.Subscribe, "id", "queue", "destination", name, "subscription-type", "ANYCAST")
	p.do(frame.Subscribe, "id", "topic", "destination", name, "subscription-type", "MULTICAST")
	p.send(name, "later", "destination-type", "ANYCAST", "_AMQ_SCHED_DELIVERY", fmt.Sprint(time.Now().Add(time.Hour).UnixMilli()))
	p.send(name, "a", "destination-type", "ANYCAST", "_AMQ_GROUP_ID", "g", "_AMQ_GROUP_SEQUENCE", "2", "user-id", "guest")
	p.receive("a", "subscription", "queue", "JMSXGroupID", "g", "JMSXGroupSeq", "2", "user-id", "guest", "JMSXUserID", "guest")
	p.send(name, "b", "destination-type", "MULTICAST",
		"JMSCorrelationID", "c", "JMSType", "t", "JMSPriority", "7", "JMSDeliveryMode", "NON_PERSISTENT", "JMSReplyTo", "/queue/r")
	p.receive("b", "subscription", "topic", "correlation-id", "c", "type", "t", "priority", "7", "persistent", "false", "reply-to", "/queue/r")

	other := f.dial()
	other.post(frame.Connect, "request-id", "7", "activemq.client-id", uniqueName())
	other.has(other.expect(frame.Connected), "response-id", "7")
	other.subscribe(newTopic(), "activemq.subscriptionName", "d")
}

func TestHeadersThatCannotBeHonouredAreRefusedByName(t *testing.T) {
	f, queue, topic := startPlain(t), newQueue(), newTopic()
	const declarations = "x-message-ttl:1 x-expires:1 x-max-length:1 x-max-length-bytes:1 x-max-age:1D x-overflow:drop-head " +
		"x-dead-letter-exchange:e x-dead-letter-routing-key:k x-max-priority:high x-queue-type:stream x-queue-name:other " +
		"x-stream-max-segment-size-bytes:1 x-stream-filter-size-bytes:1 exclusive:true auto-delete:true transformation:jms-map-json "
	for _, c := range []struct {
		command              frame.Command
		destination, headers string
	}{
		{frame.Send, queue, declarations + "expiration:0 expiration:tomorrow user-id:admin _AMQ_DUPL_ID: _AMQ_LVQ_NAME:k _AMQ_ROUTE_TO:1 " +
			"_AMQ_ROUTING_TYPE:1 destination-type:MULTICAST AMQ_SCHEDULER_ACTION:REMOVEALL JMSPriority:10 JMSDeliveryMode:3 JMSReplyTo:r reply-to:r"},
		{frame.Subscribe, queue, declarations + "activemq.exclusive:true activemq.priority:1 x-priority:1 activemq.prefetchSize:0 " +
			"activemq.optimizedAcknowledge:true no-local:true activemq.noLocal:true subscription-type:MULTICAST consumer-window-size:-2 " +
			"x-stream-offset:first x-stream-filter:a x-stream-match-unfiltered:true transaction:none"},
		{frame.Subscribe, topic, "activemq.retroactive:true activemq.maximumPendingMessageLimit:5 browser:true persistent:true durable:yes"},
		{frame.Subscribe, "/temp-queue/a", "durable:true"},
	} {
		for header := range strings.FieldsSeq(c.headers) {
			t.Run(string(c.command)+" "+header, func(t *testing.T) {
				name, value, _ := strings.Cut(header, ":")
				p := f.connect()
				p.t = t
				p.post(c.command, "id", "s", "destination", c.destination, name, value, "receipt", "r")
				p.has(p.refused(name), "receipt-id", "r")
			})
		}
	}
	f.holds(queue)
}

func TestHeadersThatAlreadyHoldAreAccepted(t *testing.T) {
	f := startPlain(t)
	queue := f.set(newQueue(), "max_depth", "5", "max_bytes", "9000", "when_full", "drop_oldest", "dead_letter", "failed", "dispatch", "exclusive")
	declared := []string{
		"x-max-length", "5", "x-max-length-bytes", "9000", "x-overflow", "drop-head", "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "failed",
		"x-max-priority", "10", "x-queue-type", "quorum", "durable", "true", "auto-delete", "false", "exclusive", "false", "transformation", "jms-byte",
	}
	p := f.connect().subscribe(queue, slices.Concat(declared, []string{
		"activemq.exclusive", "true", "activemq.dispatchAsync", "false", "activemq.priority", "0", "activemq.retroactive", "false",
		"prefetch-count", "0", "consumer-window-size", "-1", "activemq.selector", "colour = 'red'",
	})...)
	p.send(queue, "blue")
	p.send(queue, "red", append(declared, "colour", "red")...)
	other := newQueue()
	p.sendOn(p.receive("red", "x-max-length", "5"), other)
	f.holds(other, "red")
}

// A property that has the name of a control header stays a property, however often it is sent on.
func TestPropertiesDoNotBecomeInstructions(t *testing.T) {
	f, name := startPlain(t), uniqueName()
	m := client.NewTextMessage("a")
	var headers []string
	for _, property := range strings.Fields("expiration user-id _AMQ_DUPL_ID _AMQ_LVQ_NAME x-message-ttl transformation JMSType") {
		m.SetProperty(property, client.StringValue("1"))
		headers = append(headers, property, "1")
	}
	_, err := f.goSession().Send(t.Context(), client.Queue(name), m)
	check(t, err)
	p := f.connect().subscribe("/queue/" + name)
	for range 3 {
		p.sendOn(p.receive("a", append(headers, "expires", "0", "type", "")...), "/queue/"+name)
	}
}

func TestPropertiesDoNotInstructAnotherBroker(t *testing.T) {
	m := &message.Message{BodyKind: message.TextBody, Properties: message.Properties{{Name: "expiration", Value: message.String("1")}}}
	f, err := SendFrame("/queue/a", m)
	check(t, err)
	if _, instructs := f.Lookup("expiration"); instructs || f.Get("property.expiration") != "1" {
		t.Errorf("the frame is %q", f)
	}
}
