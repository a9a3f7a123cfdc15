package admin

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/session"
)

// maxSendSize bounds the JSON of a message. Larger ones are for a messaging client.
const maxSendSize = 8 << 20

// send goes through a connection of its own, so that every rule of a destination applies as to any client.
func (s *messageRoutes) send(c *Call, given api.NewMessage) (api.Sent, error) {
	m, err := newMessage(given, time.Now().UnixMilli())
	if err != nil {
		return api.Sent{}, invalid(err)
	}
	sent := api.Sent{ID: m.ID.String()}
	c.Note("id", sent.ID)
	outcome := make(chan error, 1) // the send's result or the end of the connection, whichever is first
	client := session.Client{Drop: func(cause error) { watch.Offer(outcome, fmt.Errorf("%w: %w", session.ErrUnknown, cause)) }}
	conn, err := s.broker.Connect(session.ConnectOptions{ID: session.NewConnectionID(), Identity: c.Caller, Peer: c.peer, Protocol: "http"}, client)
	if err != nil {
		return api.Sent{}, err
	}
	defer conn.Abandon()
	conn.Attach(session.Socket{Context: c})
	jms, err := conn.NewSession(session.AutoAck)
	if err != nil {
		return api.Sent{}, err
	}
	sender, err := jms.NewSender(c, m.Destination)
	if err != nil {
		return api.Sent{}, sendRefusal(err)
	}
	sender.Send(session.Send{Message: m}, func(err error) { watch.Offer(outcome, err) })
	select {
	case err = <-outcome:
	case <-c.Done():
		err = fmt.Errorf("%w: no majority confirmed the message in time, or the destination is full and blocks", session.ErrUnknown)
	}
	return sent, sendRefusal(err)
}

func sendRefusal(err error) error {
	switch {
	case err == nil || errors.Is(err, session.ErrUnknown) || errors.Is(err, session.ErrUnavailable):
		return err
	case errors.Is(err, session.ErrNoDestination):
		return refuse(http.StatusNotFound, "%v", err)
	case errors.Is(err, session.ErrInvalid):
		return invalid(err)
	case errors.Is(err, message.ErrTooLarge):
		return refuse(http.StatusRequestEntityTooLarge, "%v", err)
	}
	return refuse(http.StatusConflict, "%v", err)
}

func newMessage(given api.NewMessage, now int64) (m *message.Message, err error) {
	var source [16]byte
	_, _ = rand.Read(source[:]) // it never fails
	m = &message.Message{
		ID: message.NewID(now, source, 0, 1), CorrelationID: given.CorrelationID, Type: given.Type,
		Persistent: true, BodyKind: message.TextBody, Body: []byte(given.Body),
	}
	if m.Destination, err = parseName(given.Destination); err != nil {
		return nil, err
	}
	if given.ReplyTo != "" {
		if m.ReplyTo, err = parseName(given.ReplyTo); err != nil {
			return nil, fmt.Errorf("reply_to: %w", err)
		}
	}
	priority := *cmp.Or(given.Priority, new(message.DefaultPriority))
	switch {
	case priority < 0 || priority > message.MaxPriority:
		return nil, fmt.Errorf("priority: %d is not from 0 to %d", priority, message.MaxPriority)
	case min(given.TTLMillis, given.DelayMillis) < 0 || max(given.TTLMillis, given.DelayMillis) > lastMillisecond:
		return nil, errors.New("ttl_ms and delay_ms can be neither negative nor thousands of years")
	case given.BodyBase64 != nil && given.Body != "":
		return nil, errors.New("give body or body_base64, not both")
	case given.BodyBase64 != nil:
		m.BodyKind, m.Body = message.BytesBody, given.BodyBase64
	}
	if m.Priority = uint8(priority); given.TTLMillis > 0 {
		m.Expiration = now + given.TTLMillis
	}
	if given.DelayMillis > 0 {
		m.DeliveryTime = now + given.DelayMillis
	}
	seen := map[string]bool{}
	for _, p := range given.Properties {
		value, err := propertyValue(p)
		if err == nil && seen[p.Name] {
			err = errors.New("it is given twice")
		}
		if err != nil {
			return nil, fmt.Errorf("property %.80q: %w", p.Name, err)
		}
		m.Properties, seen[p.Name] = append(m.Properties, message.Property{Name: p.Name, Value: value}), true
	}
	return m, nil
}

func propertyValue(p api.Property) (message.Value, error) {
	value, err := message.ParseValue(cmp.Or(p.Type, "string"), p.Value)
	switch {
	case errors.Is(err, message.ErrUnknownType):
		return value, fmt.Errorf("the type %.80q is %w", p.Type, err)
	case err != nil:
		return value, fmt.Errorf("%.80q is not a valid %s", p.Value, p.Type)
	}
	return value, nil
}
