package loadgen

import (
	"context"

	"github.com/quoratemq/quorate/wire/client"
)

const (
	// windowBytes bounds a producer's memory when bodies are large.
	windowBytes = 256 << 20

	minPrefetch, maxPrefetch = 1000, 100_000
)

// Quorate is a Target reached through the Go client.
type Quorate struct {
	Destination client.Destination
	// Dial connects with the options that suit the load.
	Dial func(ctx context.Context, options ...client.Option) (*client.Conn, error)
	// Subscription, if set, gives a consumer its options.
	Subscription func(index int) []client.ConsumerOption
	// Label, if set, may change each message's properties before it is sent.
	Label func(m *client.Message)
}

// open connects one client, and calls prepare with its session.
func (q *Quorate) open(ctx context.Context, shape Shape, prepare func(context.Context, *client.Session) error) (connection, error) {
	// A consumer's credit needs two commits to return where a send needs one, and is renewed when half
	// is used. With less credit than four send windows, a backlog would grow and distort the latencies.
	prefetch := min(max(4*shape.Window*shape.Producers, minPrefetch), maxPrefetch)
	conn, err := q.Dial(ctx, client.WithSendWindow(shape.Window, windowBytes), client.WithConsumerFlowLimit(prefetch))
	if err != nil {
		return connection{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, shape.StallTimeout)
	defer cancel()
	session, err := conn.NewSession(ctx, client.ClientAck)
	if err == nil {
		err = prepare(ctx, session)
	}
	if err != nil {
		connection{conn}.Close()
	}
	return connection{conn}, err
}

// NewProducer implements Target.
func (q *Quorate) NewProducer(ctx context.Context, shape Shape, _ int) (_ Producer, err error) {
	p := &quorateProducer{label: q.Label}
	p.connection, err = q.open(ctx, shape, func(ctx context.Context, session *client.Session) (err error) {
		p.producer, err = session.NewProducer(ctx, q.Destination)
		return err
	})
	return p, err
}

// NewConsumer implements Target.
func (q *Quorate) NewConsumer(ctx context.Context, shape Shape, index int) (_ Consumer, err error) {
	var options []client.ConsumerOption
	if q.Subscription != nil {
		options = q.Subscription(index)
	}
	c := new(quorateConsumer)
	c.connection, err = q.open(ctx, shape, func(ctx context.Context, session *client.Session) (err error) {
		c.consumer, err = session.NewConsumer(ctx, q.Destination, options...)
		return err
	})
	return c, err
}

type connection struct{ *client.Conn }

// Close drops the error, since the run has already waited for every outcome.
func (c connection) Close() { _ = c.Conn.Close() }

type quorateProducer struct {
	connection
	producer *client.Producer
	label    func(*client.Message)
}

func (p *quorateProducer) Send(ctx context.Context, body []byte) (Confirmation, error) {
	if p.label == nil { // a message that is not passed to it stays off the heap
		return p.producer.SendAsync(ctx, client.NewBytesMessage(body))
	}
	m := client.NewBytesMessage(body)
	p.label(m)
	return p.producer.SendAsync(ctx, m)
}

func (p *quorateProducer) Flush(ctx context.Context) error { return p.producer.Flush(ctx) }

type quorateConsumer struct {
	connection
	consumer *client.Consumer
}

func (c *quorateConsumer) Consume(ctx context.Context, take func([]byte) error) error {
	for {
		m, err := c.consumer.Receive(ctx)
		if err != nil {
			return err
		}
		body, err := m.Body()
		if err == nil {
			err = take(body)
		}
		if err != nil {
			return err
		}
		m.AckAsync() // Flush reports the outcome
	}
}

func (c *quorateConsumer) Flush(ctx context.Context) error { return c.consumer.Flush(ctx) }
