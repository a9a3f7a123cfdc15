package listener

import (
	"context"
	"io"

	"github.com/quoratemq/quorate/wire/client"
)

// These interfaces are what the package needs of wire/client. Tests of time and
// of failures put a broker in memory behind them.

type dialFunc func(ctx context.Context, addressList string, options []client.Option) (connection, error)

type connection interface {
	newSession(ctx context.Context, mode client.AckMode) (session, error)
	Done() <-chan struct{}
	Err() error
	Close() error
}

type session interface {
	newConsumer(ctx context.Context, from client.Destination, options []client.ConsumerOption) (consumer, error)
	// send keeps its producer for the next send to that destination, or closes it.
	send(ctx context.Context, to client.Destination, m *client.Message, keep bool, options []client.SendOption) (client.MessageID, error)
	ack(ctx context.Context, m *client.Message, wait bool) error
	deadLetter(ctx context.Context, m *client.Message) error
	Recover(ctx context.Context) error
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
	XA() *client.XAResource
	Close() error
}

type consumer interface {
	Receive(ctx context.Context) (*client.Message, error)
	Close() error
}

func dialClient(ctx context.Context, addressList string, options []client.Option) (connection, error) {
	conn, err := client.Dial(ctx, addressList, options...)
	return clientConn{conn}, err
}

type clientConn struct{ *client.Conn }

func (c clientConn) newSession(ctx context.Context, mode client.AckMode) (session, error) {
	s, err := c.NewSession(ctx, mode)
	if err != nil {
		return nil, err
	}
	return clientSession{s}, nil
}

type clientSession struct{ *client.Session }

func (s clientSession) newConsumer(ctx context.Context, from client.Destination, options []client.ConsumerOption) (consumer, error) {
	c, err := s.NewConsumer(ctx, from, options...)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (s clientSession) send(
	ctx context.Context, to client.Destination, m *client.Message, keep bool, options []client.SendOption,
) (client.MessageID, error) {
	if keep {
		return s.Send(ctx, to, m, options...)
	}
	producer, err := s.NewProducer(ctx, to)
	if err != nil {
		return client.MessageID{}, err
	}
	id, err := producer.Send(ctx, m, options...)
	if unconfirmed := producer.Close(); err == nil {
		err = unconfirmed
	}
	return id, err
}

func (clientSession) ack(ctx context.Context, m *client.Message, wait bool) error {
	if wait {
		return m.Ack(ctx)
	}
	m.AckAsync()
	return nil
}

func (clientSession) deadLetter(ctx context.Context, m *client.Message) error {
	return m.DeadLetter(ctx)
}

func ended(c connection) bool { return closed(c.Done()) }

// closeQuietly closes things whose work is finished. Only an acknowledgement that nobody waited for can fail then,
// and its message is delivered again.
func closeQuietly[T io.Closer](things ...T) {
	for _, thing := range things {
		_ = thing.Close()
	}
}
