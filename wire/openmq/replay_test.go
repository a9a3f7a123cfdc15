package openmq

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"github.com/quoratemq/quorate/wire/openmq/internal/capture"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// The Java client's recorded requests must get what OpenMQ's own broker gave them.
func TestRecordedConversations(t *testing.T) {
	t.Parallel()
	alone, stop, err := startBroker() // the recordings have fixed names
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	for _, name := range []string{
		"04-message-bodies", "05-client-ack-recover", "06-local-transaction", "07-xa",
		"08-browse", "09-subscriptions-temp", "10-consumer-flow",
	} {
		t.Run(name, func(t *testing.T) {
			records, err := capture.Load("packet/testdata/captures/" + name + ".txt")
			if err != nil {
				t.Fatal(err)
			}
			r := replay{
				client:   start(t, Config{Broker: alone.Broker, Node: alone.Node, DisableHA: true}).dial().logIn(hello()),
				ids:      map[int64]int64{},
				requests: map[int64]*packet.Packet{},
				later:    time.Now().Add(time.Hour).UnixMilli(),
			}
			for _, record := range records {
				p := new(packet.Packet)
				if err := packet.NewReader(bytes.NewReader(record.Data), packet.MaxSize).Read(p); err != nil {
					t.Fatal(err)
				}
				r.play(p, record.FromClient)
			}
		})
	}
}

type replay struct {
	*client
	ids      map[int64]int64 // from the recorded broker's to ours
	requests map[int64]*packet.Packet
	later    int64
	listed   []byte // by our last BROWSE_REPLY
}

var idProperties = []string{packet.JMQSessionID, packet.JMQProducerID, packet.JMQConsumerID, packet.JMQTransactionID}

func (r *replay) play(p *packet.Packet, fromClient bool) {
	// The recorded times mean nothing on today's clock.
	if p.DeliveryTime = 0; p.Expiration != 0 {
		p.Expiration = r.later
	}
	switch {
	case p.Type >= packet.Hello && p.Type <= packet.AuthenticateReply || p.Type == packet.AuthenticateRequest:
	case fromClient:
		r.send(p)
	case p.Type.IsMessage():
		r.expectMessage(p)
	default:
		r.expectReply(p)
	}
}

func (r *replay) send(p *packet.Packet) {
	p.ProducerID, p.TransactionID = r.ids[p.ProducerID], r.ids[p.TransactionID]
	for _, name := range idProperties {
		if p.Has(name) {
			p.SetLong(name, r.ids[p.Int(name)])
		}
	}
	if p.Type == packet.Acknowledge || p.Type == packet.Redeliver {
		pairs, _ := packet.ParsePairs(nil, p.Body)
		p.Body = nil
		for _, pair := range pairs {
			p.Body = packet.Pair{ConsumerID: r.ids[pair.ConsumerID], MessageID: pair.MessageID}.Append(p.Body)
		}
	}
	if p.Type == packet.Deliver {
		p.Body = r.listed
	}
	r.requests[p.CID] = p
	r.post(p)
}

func (r *replay) expectMessage(want *packet.Packet) {
	got := (&consumer{c: r.client, id: r.ids[want.CID]}).next()
	const compared = packet.FlagRedelivered | packet.FlagLast
	if !reflect.DeepEqual(got.Message(), want.Message()) || got.DeliveryCount != want.DeliveryCount || got.Flags&compared != want.Flags&compared {
		r.t.Fatalf("got %+v\nwant %+v", got, want)
	}
}

func (r *replay) expectReply(want *packet.Packet) {
	status := want.Status()
	if want.Bool(packet.JMQCanCreate) { // the client makes an empty browse of this, as of our 200
		status = packet.StatusOK
	}
	got := r.replyTo(r.requests[want.CID], status)
	for _, name := range idProperties {
		if got.Has(name) {
			r.ids[want.Int(name)] = got.Int(name)
		}
	}
	if got.Type == packet.BrowseReply { // our IDs are not those of the messages
		r.listed = got.Body
	} else if len(got.Body) != len(want.Body) || got.Type != packet.GenerateUID.Reply() && !bytes.Equal(got.Body, want.Body) {
		r.t.Fatalf("%v has the body %x, want %x", got.Type, got.Body, want.Body)
	}
}
