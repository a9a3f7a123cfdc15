package amqp

import (
	"cmp"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/amqp/frame"
)

// maxLinkName leaves room for the longest name of a subscription, and what Qpid JMS adds to that.
const maxLinkName = 2 << 10

// role is what a link does between its attach and its detach.
type role interface {
	// open runs in the link's task, and puts the broker's terminus in the answer. start follows, once that has been sent.
	open(request, answer *frame.Attach) error
	start()
	// close runs in the link's task, if open has succeeded. deletes says that the client has closed the link for good.
	close(deletes bool) error

	// These are called by the reader. abandon says that no more frames will come.
	flow(*frame.Flow)
	transfer(_ *frame.Transfer, payload []byte) error
	abandon()

	// halt needs the lock. It is called once, when the link stops.
	halt()
}

// link is one handle of a session.
type link struct {
	conn    *connection
	session *amqpSession
	name    string // is also the key of its tasks, so that a new link waits for the detach of an old one with its name
	handle  uint32 // ours
	role    role

	// These belong to its tasks.
	opened    bool
	temporary message.Destination // the dynamic node that it made, if any

	// The rest needs the lock.
	answered bool // our attach has been sent
	stopped  bool // it takes and makes no more deliveries
	detached bool // its last task has been started
	released bool // its handle is free
	// count and credit are the specification's delivery-count and link-credit.
	count, credit uint32
}

func (s *amqpSession) attach(request *frame.Attach) error {
	c := s.conn
	switch {
	case request.Handle > s.handleMax:
		return frame.Errorf(frame.FramingError, "handle %d is above the handle-max of %d", request.Handle, s.handleMax)
	case s.links[request.Handle] != nil:
		return sessionErrorf(frame.HandleInUse, "handle %d has a link already", request.Handle)
	case len(request.Name) > maxLinkName:
		return sessionErrorf(frame.InvalidField, "a link's name may have %d bytes", maxLinkName)
	}
	l, free := &link{conn: c, session: s, name: request.Name}, false
	c.locked(func() {
		if c.links <= handleMax {
			l.handle, free = s.handles.take(request.Handle, s.handleMax)
		}
		if free {
			c.links++
		}
	})
	if !free {
		return sessionErrorf(frame.ResourceLimitExceeded, "a connection may have %d links", handleMax+1)
	}
	switch {
	case request.Receiver:
		l.role = newOutbound(l, request)
	case request.Target != nil && request.Target.Coordinator:
		l.role = newCoordinator(l, request)
	default:
		l.role = newProducer(l, request)
	}
	s.links[request.Handle] = l
	if !c.tasks.run(l.name, c.frameSize, func() { l.open(request) }) {
		c.locked(l.stop)
	}
	return nil
}

// open answers an attach. It refuses by leaving the source and the target out, and detaching.
func (l *link) open(request *frame.Attach) {
	c := l.conn
	answer := &frame.Attach{
		Name: l.name, Handle: l.handle, Receiver: !request.Receiver, SenderMode: request.SenderMode, ReceiverMode: request.ReceiverMode,
	}
	if request.Receiver {
		answer.Target, answer.InitialDeliveryCount = request.Target, frame.Some[uint32](0)
	} else {
		answer.Source = request.Source
	}
	var err error
	if request.Unsettled {
		err = frame.Errorf(frame.NotImplemented, "a link cannot be resumed with unsettled deliveries")
	} else {
		err = l.role.open(request, answer)
	}
	if c.endsConnection(err) {
		c.locked(l.stop)
		return
	}
	if l.opened = err == nil; !l.opened {
		answer.Source, answer.Target = nil, nil
	}
	c.locked(func() {
		l.session.send(answer)
		if l.answered = true; !l.opened {
			l.stop()
			l.detached = true
			l.release(&frame.Detach{Closed: true, Error: refusal(err)})
		}
		c.changed.Notify()
	})
	if l.opened {
		l.role.start()
	} else {
		_ = l.deleteTemporary() // the connection's end deletes it otherwise
	}
}

// stop needs the lock.
func (l *link) stop() {
	if !l.stopped {
		l.stopped = true
		l.role.halt()
		l.conn.changed.Notify()
	}
}

// fail detaches the link for a reason of the broker's. The client's frames for it are ignored until it has detached too.
func (l *link) fail(err error) {
	if !l.conn.endsConnection(err) {
		l.detach(&frame.Detach{Closed: true, Error: refusal(err)}, false)
	}
}

// detach ends the link, and then sends a frame unless that is nil. deletes also deletes a durable subscription.
func (l *link) detach(last *frame.Detach, deletes bool) {
	c := l.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.detached {
		return
	}
	l.detached = true
	l.stop()
	if !c.tasks.run(l.name, 0, func() { l.close(last, deletes) }) {
		c.changed.Notify() // a session that is ending waits for it, or for the connection to be closing
	}
}

func (l *link) close(last *frame.Detach, deletes bool) {
	if !l.opened { // it was refused
		return
	}
	err := l.role.close(deletes)
	if last == nil || last.Closed {
		err = cmp.Or(err, l.deleteTemporary())
	}
	if l.conn.endsConnection(err) {
		return
	} else if last != nil {
		last.Error = cmp.Or(last.Error, refusal(err))
	}
	l.conn.locked(func() { l.release(last) })
}

// release sends the link's last frame, if it has one, and frees its handle. It needs the lock.
func (l *link) release(last *frame.Detach) {
	c := l.conn
	if last != nil {
		last.Handle, last.Error = l.handle, c.out.fit(last.Error)
		l.session.send(last)
	}
	delete(l.session.handles, l.handle)
	c.links, l.released = c.links-1, true
	c.changed.Notify()
}

// sendFlow states the link's credit. It needs the lock.
func (l *link) sendFlow(drain bool) {
	l.session.sendFlow(frame.Flow{Handle: frame.Some(l.handle), DeliveryCount: frame.Some(l.count), LinkCredit: frame.Some(l.credit), Drain: drain})
}
