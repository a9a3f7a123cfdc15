package frame

import "math"

// Open begins a connection.
type Open struct {
	ContainerID, Hostname string
	MaxFrameSize          uint32
	ChannelMax            uint16
	// IdleTimeout is in milliseconds, and zero means none.
	IdleTimeout      uint32
	Offered, Desired []string
	Properties       Map
}

func (*Open) descriptor() uint64 { return codeOpen }

func (o *Open) code(c *coder) {
	c.required().string(&o.ContainerID)
	c.string(&o.Hostname)
	number(c, &o.MaxFrameSize, math.MaxUint32)
	number(c, &o.ChannelMax, math.MaxUint16)
	number(c, &o.IdleTimeout, 0)
	c.skip() // outgoing-locales
	c.skip() // incoming-locales
	c.symbols(&o.Offered)
	c.symbols(&o.Desired)
	c.fields(&o.Properties)
}

// Begin begins a session.
type Begin struct {
	RemoteChannel                                             Optional[uint16]
	NextOutgoingID, IncomingWindow, OutgoingWindow, HandleMax uint32
}

func (*Begin) descriptor() uint64 { return codeBegin }

func (b *Begin) code(c *coder) {
	optional(c, &b.RemoteChannel)
	number(c.required(), &b.NextOutgoingID, 0)
	number(c.required(), &b.IncomingWindow, 0)
	number(c.required(), &b.OutgoingWindow, 0)
	number(c, &b.HandleMax, math.MaxUint32)
}

// SenderMode says whether a link's sender settles a delivery as it sends it.
type SenderMode uint8

// The modes of a sender.
const (
	Unsettled SenderMode = iota
	Settled
	Mixed
)

// ReceiverMode says whether a link's receiver settles a delivery before its sender does.
type ReceiverMode uint8

// The modes of a receiver.
const (
	First ReceiverMode = iota
	Second
)

// Attach begins a link.
type Attach struct {
	Name   string
	Handle uint32
	// Receiver is the role of the peer that sends this frame.
	Receiver       bool
	SenderMode     SenderMode
	ReceiverMode   ReceiverMode
	Source, Target *Terminus
	// Unsettled says that it lists deliveries to resume, or has left some out. It is never encoded.
	Unsettled            bool
	InitialDeliveryCount Optional[uint32]
	MaxMessageSize       uint64
	Offered, Desired     []string
}

func (*Attach) descriptor() uint64 { return codeAttach }

func (a *Attach) code(c *coder) {
	c.required().string(&a.Name)
	number(c.required(), &a.Handle, 0)
	c.required().bool(&a.Receiver)
	if !c.decoding { // some clients take null for another mode than the default
		c.required()
	}
	number(c, &a.SenderMode, Mixed)
	if a.SenderMode > Mixed {
		c.fail(InvalidField, "is not a settle mode")
	}
	if !c.decoding {
		c.required()
	}
	number(c, &a.ReceiverMode, First)
	if a.ReceiverMode > Second {
		c.fail(InvalidField, "is not a settle mode")
	}
	c.terminus(&a.Source, codeSource)
	c.terminus(&a.Target, codeTarget)
	c.nonEmpty(&a.Unsettled)
	var incomplete bool
	if c.bool(&incomplete); incomplete {
		a.Unsettled = true
	}
	optional(c, &a.InitialDeliveryCount)
	number(c, &a.MaxMessageSize, 0)
	c.symbols(&a.Offered)
	c.symbols(&a.Desired)
}

// Flow states a session's windows and, with a Handle, a link's credit.
type Flow struct {
	NextIncomingID                                 Optional[uint32]
	IncomingWindow, NextOutgoingID, OutgoingWindow uint32
	Handle, DeliveryCount, LinkCredit              Optional[uint32]
	Drain, Echo                                    bool
	Properties                                     Map
}

func (*Flow) descriptor() uint64 { return codeFlow }

func (f *Flow) code(c *coder) {
	optional(c, &f.NextIncomingID)
	number(c.required(), &f.IncomingWindow, 0)
	number(c.required(), &f.NextOutgoingID, 0)
	number(c.required(), &f.OutgoingWindow, 0)
	optional(c, &f.Handle)
	optional(c, &f.DeliveryCount)
	optional(c, &f.LinkCredit)
	c.skip() // available
	c.bool(&f.Drain)
	c.bool(&f.Echo)
	c.fields(&f.Properties)
}

// Append appends the frame.
func (f *Flow) Append(dst []byte, channel uint16) []byte {
	c := beginFrame(dst, channel, codeFlow)
	f.code(&c)
	return c.endFrame(len(dst), 0)
}

// Transfer carries a message, or a part of one.
type Transfer struct {
	Handle          uint32
	DeliveryID      Optional[uint32]
	DeliveryTag     []byte
	MessageFormat   Optional[uint32]
	Settled, More   bool
	ReceiverMode    Optional[ReceiverMode]
	State           State
	Resume, Aborted bool
}

// MaxTransferOverhead is the most that a frame takes besides its payload, if it has no State and a tag of up to 8 bytes.
const MaxTransferOverhead = 40

func (*Transfer) descriptor() uint64 { return codeTransfer }

func (t *Transfer) code(c *coder) {
	number(c.required(), &t.Handle, 0)
	optional(c, &t.DeliveryID)
	c.binary(&t.DeliveryTag)
	optional(c, &t.MessageFormat)
	c.bool(&t.Settled)
	c.bool(&t.More)
	optional(c, &t.ReceiverMode)
	c.state(&t.State)
	c.bool(&t.Resume)
	c.bool(&t.Aborted)
}

// Append appends all of the frame but its payload, of which so many bytes must follow.
func (t *Transfer) Append(dst []byte, channel uint16, payload int) []byte {
	c := beginFrame(dst, channel, codeTransfer)
	t.code(&c)
	return c.endFrame(len(dst), payload)
}

// Disposition states what has become of a range of deliveries.
type Disposition struct {
	// Receiver is the role of the peer that sends this frame.
	Receiver    bool
	First, Last uint32
	Settled     bool
	State       State
}

func (*Disposition) descriptor() uint64 { return codeDisposition }

func (d *Disposition) code(c *coder) {
	c.required().bool(&d.Receiver)
	number(c.required(), &d.First, 0)
	number(c, &d.Last, d.First)
	c.bool(&d.Settled)
	c.state(&d.State)
}

// Append appends the frame.
func (d *Disposition) Append(dst []byte, channel uint16) []byte {
	c := beginFrame(dst, channel, codeDisposition)
	d.code(&c)
	return c.endFrame(len(dst), 0)
}

// Detach ends a link.
type Detach struct {
	Handle uint32
	Closed bool
	Error  *Error
}

func (*Detach) descriptor() uint64 { return codeDetach }

func (d *Detach) code(c *coder) {
	number(c.required(), &d.Handle, 0)
	c.bool(&d.Closed)
	c.error(&d.Error)
}

// End ends a session.
type End struct{ Error *Error }

func (*End) descriptor() uint64 { return codeEnd }
func (e *End) code(c *coder)    { c.error(&e.Error) }

// Close ends a connection.
type Close struct{ Error *Error }

func (*Close) descriptor() uint64 { return codeClose }
func (e *Close) code(c *coder)    { c.error(&e.Error) }
