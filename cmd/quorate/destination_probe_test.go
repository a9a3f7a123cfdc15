package main

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// probe watches one queue through one node, as a client and as an operator.
type probe struct {
	t     *testing.T
	ctx   context.Context
	admin api.Client
	conn  *client.Conn
	queue client.Destination
	// phase is how often the queue has been probed before, and before is how that left it.
	phase  int
	before api.Destination
}

func (p *probe) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *probe) require(holds bool, format string, args ...any) {
	p.t.Helper()
	if !holds {
		p.t.Fatalf(format, args...)
	}
}

func (p *probe) dial(user string) *client.Conn {
	p.t.Helper()
	conn, err := client.Dial(p.ctx, p.admin.Address, client.WithCredentials(user, p.admin.Password))
	p.must(err)
	p.t.Cleanup(func() { conn.Close() })
	return conn
}

// at returns the probe of another queue, whose name extends this one's.
func (p *probe) at(suffix string) *probe {
	other := *p
	other.queue = client.Queue(p.queue.Name() + suffix)
	return &other
}

func (p *probe) ref() api.DestinationRef {
	return api.DestinationRef{Destination: "queue:" + p.queue.Name()}
}

func (p *probe) session(mode client.AckMode) *client.Session {
	p.t.Helper()
	s, err := p.conn.NewSession(p.ctx, mode)
	p.must(err)
	return s
}

// try sends a body, which is also the message's property "key".
func (p *probe) try(body string, options ...client.SendOption) error {
	m := client.NewTextMessage(body)
	m.SetProperty("key", client.StringValue(body[:min(len(body), 16)]))
	_, err := p.session(client.AutoAck).Send(p.ctx, p.queue, m, options...)
	return err
}

func (p *probe) send(bodies ...string) {
	p.t.Helper()
	for _, body := range bodies {
		p.must(p.try(body))
	}
}

func (p *probe) refuses(body string, want error) {
	p.t.Helper()
	err := p.try(body)
	p.require(errors.Is(err, want), "the send ended with %v, want %v", err, want)
}

func (p *probe) consumer() (*client.Session, *client.Consumer) {
	p.t.Helper()
	s := p.session(client.ClientAck)
	c, err := s.NewConsumer(p.ctx, p.queue)
	p.must(err)
	return s, c
}

func (p *probe) receive(c *client.Consumer, want string) *client.Message {
	p.t.Helper()
	m, err := c.Receive(p.ctx)
	p.must(err)
	text, err := m.Text()
	p.require(err == nil && text == want, "received %.40q, want %.40q: %v", text, want, err)
	return m
}

// drain consumes these bodies, in order.
func (p *probe) drain(bodies ...string) {
	p.t.Helper()
	s, c := p.consumer()
	for _, body := range bodies {
		p.must(p.receive(c, body).Ack(p.ctx))
	}
	p.must(s.Close())
}

func (p *probe) await(what string, holds func(api.Destination) bool) (d api.Destination) {
	p.t.Helper()
	wait.For(p.t, what, func() bool {
		var err error
		d, err = api.GetDestination.Call(p.ctx, p.admin, p.ref())
		return err == nil && d.Counts != nil && holds(d)
	})
	return d
}

func (p *probe) stats() api.Destination {
	p.t.Helper()
	return p.await("its stats", func(api.Destination) bool { return true })
}

// awaitStandstill waits until a cause holds back all but some messages from a consumer.
func (p *probe) awaitStandstill(cause string, inProcess int64) {
	p.t.Helper()
	wait.For(p.t, "the cause "+cause, func() bool {
		why, _ := api.GetWhy.Call(p.ctx, p.admin, p.ref())
		return slices.ContainsFunc(why.Reasons, func(r api.Reason) bool { return r.Cause == cause }) && p.stats().Counts.InProcess == inProcess
	})
	counts := p.stats().Counts
	p.require(counts.Ready > 0 && counts.Consumers > 0, "nothing is held back: %+v", counts)
}

func (p *probe) partition() api.Partition {
	p.t.Helper()
	status, err := p.admin.Status(p.ctx)
	p.must(err)
	return status.Partitions[p.stats().Partition-1]
}
