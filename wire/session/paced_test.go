package session

import (
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestPacedProducerIsListedAndLosesNothing(t *testing.T) {
	const count = 200
	n, prices := startNode(t), topic("prices")
	reader, producer := n.connect(ClientAck), n.connect(Transacted)
	// This is estimated at milliseconds for the messages below, and yet takes no time.
	reader.add(ReceiverOptions{Destination: prices, Selector: "text IS NULL AND (" + strings.Repeat("text LIKE '%a' OR ", 250) + "FALSE)"}, -1)
	consumer := reader.consume(prices)
	priced := func(label string, length int) *message.Message {
		m := labelled(prices, label)
		m.Properties.Set("text", message.String(strings.Repeat("x", length)))
		return m
	}
	refused(t, reader.try(Send{Message: priced("long", 60_000)}), errTooCostly)
	sender, tx := producer.sender(prices), producer.begin()
	for _, label := range numbers(count) {
		sender.Send(Send{Transaction: tx, Message: priced(label, 3000)}, nil)
	}
	committed := make(chan error)
	go func() { committed <- tx.Commit(t.Context()) }()
	wait.For(t, "the listing to say why", func() bool {
		return slices.ContainsFunc(n.Connections(), func(c ConnectionInfo) bool { return c.Slowed == Paced })
	})
	check(t, <-committed)
	reader.expect(consumer, strings.Join(numbers(count), " "))
}

func TestSubscriberWithTooManyCostlySelectorsIsRefused(t *testing.T) {
	n, prices := startNode(t), topic("prices")
	careless, neighbour := n.connect(ClientAck), n.connect(ClientAck)
	options := ReceiverOptions{Destination: topic("*"), Selector: strings.Repeat("text LIKE '%a' OR ", 250) + "FALSE"}
	var err error
	for i := 0; i < 100 && err == nil; i++ {
		_, err = careless.own.NewReceiver(t.Context(), options, careless.deliver)
	}
	refused(t, err, errTooManySelectors)
	consumer := neighbour.consume(prices)
	check(t, neighbour.try(Send{Message: labelled(prices, "m")}))
	neighbour.expect(consumer, "m")
}
