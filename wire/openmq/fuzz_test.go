package openmq

import (
	"errors"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// Well-formed requests in an order that makes no sense must each get one reply,
// unless the connection closes, and must not bring the node down.
func FuzzRequests(f *testing.F) {
	for seed := range uint64(4) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		allocation.Bound(t, 8*allocation.Usual)
		m := &muddler{
			client:  start(t, Config{}).connect(),
			random:  rand.New(rand.NewPCG(seed, 0)),
			ids:     map[string][]int64{},
			pending: map[int64]*packet.Packet{},
			isXA:    map[int64]bool{},
		}
		defer func() { m.socket.Close() }()
		for range 150 {
			for range 1 + m.random.IntN(4) {
				p := m.number(m.request())
				m.pending[p.CID] = p
				_, _ = m.socket.Write(m.encode(p)) // reading reports a closed socket
			}
			if !m.collect() || m.random.IntN(60) == 0 {
				m.socket.Close()
				m.client = m.reconnect(hello()).start()
				clear(m.pending)
			}
		}
	})
}

// muddler makes requests at random from the IDs that it has been given.
type muddler struct {
	*client
	random    *rand.Rand
	ids       map[string][]int64
	producers []producer
	delivered []*packet.Packet
	pending   map[int64]*packet.Packet
	isXA      map[int64]bool
}

func oneOf[T any](m *muddler, choices ...T) (choice T) {
	if recent := choices[max(len(choices)-12, 0):]; len(recent) > 0 {
		choice = recent[m.random.IntN(len(recent))]
	}
	return choice
}

var muddledTypes = []packet.Type{
	packet.AddConsumer, packet.AddConsumer, packet.DeleteConsumer, packet.AddProducer, packet.AddProducer, packet.Start,
	packet.Start, packet.Stop, packet.Acknowledge, packet.Acknowledge, packet.Redeliver, packet.Browse, packet.Deliver,
	packet.CreateDestination, packet.DestroyDestination, packet.StartTransaction, packet.StartTransaction,
	packet.EndTransaction, packet.PrepareTransaction, packet.CommitTransaction, packet.RollbackTransaction,
	packet.VerifyTransaction, packet.RecoverTransaction, packet.SetClientID, packet.ResumeFlow,
	packet.CreateSession, packet.CreateSession, packet.DestroySession,
}

func (m *muddler) request() *packet.Packet {
	transaction := oneOf(m, 0, oneOf(m, m.ids[packet.JMQTransactionID]...))
	if m.random.IntN(4) == 0 && len(m.producers) > 0 {
		p := oneOf(m, m.producers...)
		return within(transaction, p.message("m"))
	}
	p := within(transaction, packet.New(muddledTypes[m.random.IntN(len(muddledTypes))]))
	for _, name := range idProperties {
		if id := oneOf(m, m.ids[name]...); m.random.IntN(8) > 0 {
			p.SetLong(name, id)
		}
	}
	target := message.Destination{
		Kind: oneOf(m, message.Queue, message.Topic),
		Name: oneOf(m, "muddle.a", "muddle.b", "muddle.*", message.TemporaryPrefix+"muddle"),
	}
	p.SetTarget(target).SetInt(packet.JMQSize, oneOf[int32](m, -1, 1, 5)).
		SetInt(packet.JMQAckMode, oneOf[int32](m, 0, 0, 1, 2, 3, packet.AckModeNone)).
		SetInt(packet.JMQAckType, oneOf[int32](m, 0, 0, 0, 1, 2)).
		SetInt(packet.JMQXAFlags, oneOf[int32](m, 0, packet.XAResume, packet.XAFail, packet.XAOnePhase, packet.XAStartScan)).
		SetText(packet.JMQDurableName, oneOf(m, "", "", "muddle")).SetText(packet.JMQClientID, oneOf(m, "", "muddle")).
		SetBool(packet.JMQJMSShare, oneOf(m, false, true)).SetBool(packet.JMQSetRedelivered, oneOf(m, false, true))
	switch d := oneOf(m, m.delivered...); p.Type {
	case packet.Acknowledge, packet.Redeliver:
		if d != nil {
			p.Body = ack(d, oneOf(m, m.delivered...)).Body
		}
	case packet.DeleteConsumer, packet.Deliver:
		if d != nil {
			p.Body = d.ID[:]
		}
	default:
		// Asked about an undecided XA branch as if it were local, the broker waits for the decision.
		if m.isXA[p.Int(packet.JMQTransactionID)] && p.Type != packet.EndTransaction || oneOf(m, false, true) {
			p.Body, _ = packet.XID{Global: oneOf(m, "x", "y"), Branch: m.front.address}.Append(nil)
		}
	}
	return p
}

// collect reads until nothing is pending, and reports whether the connection is still open.
func (m *muddler) collect() bool {
	for len(m.pending) > 0 {
		p, err := m.read()
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, packet.ErrMalformed) {
			for _, request := range m.pending {
				m.t.Errorf("no reply to %+v", request)
			}
			m.t.Fatal(err)
		} else if err != nil {
			return false
		}
		if p.Type.IsMessage() {
			m.delivered = append(m.delivered, p)
			continue
		}
		request := m.pending[p.CID]
		if request == nil || request.Type.Reply() != p.Type {
			m.t.Fatalf("got %v for request %d, which is %+v", p.Type, p.CID, request)
		}
		if p.Has(packet.JMQTransactionID) && len(request.Body) > 0 {
			m.isXA[p.Int(packet.JMQTransactionID)] = true
		}
		delete(m.pending, p.CID)
		for _, name := range idProperties {
			if p.Has(name) {
				m.ids[name] = append(m.ids[name], p.Int(name))
			}
		}
		if p.Has(packet.JMQProducerID) {
			m.producers = append(m.producers, producer{id: p.Int(packet.JMQProducerID), destination: request.Target()})
		}
	}
	return true
}
