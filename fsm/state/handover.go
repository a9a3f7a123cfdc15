package state

import (
	"cmp"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// Only the partition that stored a letter knows it for a repeat, and a target can change
// partition. So a source's log says where an outbox goes before any of it is sent, and
// before it goes elsewhere that partition is sealed, and says how much it took.

// TargetEpoch is a period in which an outbox is sent to one partition.
type TargetEpoch struct {
	Number uint64
	// Partition is zero if no letter of the outbox can have been sent anywhere.
	Partition uint32
}

// TargetEpoch returns a route's present leg.
func (x *Outboxes) TargetEpoch(route Route) TargetEpoch {
	s := (*State)(x)
	return cmp.Or(s.outboxes[route], new(outbox)).leg
}

// Retarget begins a route's next leg. It answers Stale if the leg that it ends is not the present one.
type Retarget struct {
	Route Route
	// Ends is the number of the present leg, whose partition has committed the letters up to Position and will take no more.
	Ends, Position uint64
	Partition      uint32
}

func (*Retarget) kind() byte { return kindSteer }
func (*Retarget) operation() {}

func (c *Retarget) append(dst []byte) []byte {
	return appendPartition(c.Partition, codec.AppendUint(codec.AppendUint(c.Route.append(dst), c.Ends), c.Position))
}

func (c *Retarget) read(r *codec.Reader) {
	c.Route, c.Ends, c.Position, c.Partition = readRoute(r), r.Uint(), r.Uint(), r.Uint32()
}

func (c *Retarget) apply(s *State, _ invocation) Result {
	box := s.outboxes[c.Route]
	if box == nil || box.leg.Number != c.Ends {
		return Result{Status: Stale}
	}
	box.leg = TargetEpoch{Number: c.Ends + 1, Partition: c.Partition}
	s.dropTransferred(c.Route, c.Position)
	return Result{}
}

// Forward names a message by its position in another partition's outbox, so
// that it is stored once however often, and by whichever leader, it is sent.
type Forward struct {
	Source uint32
	// Incarnation grows when the source starts again with an empty log, and so from position 1.
	Incarnation uint64
	// TargetEpoch is the number of the one that it is sent in. After that is sealed, the answer is Stale.
	TargetEpoch uint64
	Position    uint64
	// First says that every earlier position has been committed, if not here then in an earlier leg.
	First bool
	// Subscription and Expendable, with the send's destination, are the Route.
	Subscription string
	Expendable   bool
	// Alias is the route's name for the destination, if that has become an alias since.
	Alias string
}

func (t Forward) append(dst []byte) []byte {
	dst = codec.AppendUint(codec.AppendUint(codec.AppendUint(appendPartition(t.Source, dst), t.Incarnation), t.TargetEpoch), t.Position)
	return codec.AppendString(codec.AppendBool(codec.AppendString(codec.AppendBool(dst, t.First), t.Subscription), t.Expendable), t.Alias)
}

func readTransfer(r *codec.Reader) Forward {
	return Forward{
		Source: r.Uint32(), Incarnation: r.Uint(), TargetEpoch: r.Uint(), Position: r.Uint(),
		First: r.Bool(), Subscription: r.Text(), Expendable: r.Bool(), Alias: r.Text(),
	}
}

// inlet is the receiving end of a route, and receipt the last letter that came through it.
type (
	inlet struct {
		source uint32
		route  Route
	}
	receipt struct {
		incarnation, position uint64
		firstLeg              uint64 // the earlier ones are sealed
		leg                   uint64 // the one that the letter came in
	}
)

func compareInlets(a, b inlet) int {
	return cmp.Or(cmp.Compare(a.source, b.source), compareRoutes(a.route, b.route))
}

// receiptFor returns an inlet's receipt for an incarnation of its source, or false if that one is over.
func (s *State) receiptFor(from inlet, incarnation uint64) (receipt, bool) {
	last := s.transferred[from]
	if incarnation > last.incarnation {
		return receipt{incarnation: incarnation}, true
	}
	return last, incarnation == last.incarnation
}

func (c *Send) address() Address {
	return Address{Destination: c.Destination, Subscription: c.Forward.Subscription}
}

func (s *State) receiveTransfer(send *Send, store func() Status) Status {
	t := send.Forward
	from := inlet{source: t.Source, route: Route{Address: send.address(), Expendable: t.Expendable}}
	from.route.Destination.Name = cmp.Or(t.Alias, send.Destination.Name)
	last, current := s.receiptFor(from, t.Incarnation)
	switch {
	case !current:
		return OutOfOrder
	case t.Position <= last.position:
		return OK
	case t.TargetEpoch < last.firstLeg:
		return Stale
	case t.Position > last.position+1 && !t.First:
		return OutOfOrder
	}
	if status := store(); status != OK {
		return status
	}
	if last.position = t.Position; s.entryVersion >= format.V2 {
		last.leg = t.TargetEpoch
	}
	s.transferred[from] = last
	return OK
}

// Seal makes a partition refuse what is still on its way to it in a leg
// of another's outbox, and answers with the last Position that it took.
type Seal struct {
	Source                   uint32
	Incarnation, TargetEpoch uint64
	Route                    Route
}

func (*Seal) kind() byte { return kindSeal }

func (c *Seal) append(dst []byte) []byte {
	return c.Route.append(codec.AppendUint(codec.AppendUint(appendPartition(c.Source, dst), c.Incarnation), c.TargetEpoch))
}

func (c *Seal) read(r *codec.Reader) {
	c.Source, c.Incarnation, c.TargetEpoch, c.Route = r.Uint32(), r.Uint(), r.Uint(), readRoute(r)
}

func (c *Seal) apply(s *State, _ invocation) Result {
	from := inlet{source: c.Source, route: c.Route}
	last, current := s.receiptFor(from, c.Incarnation)
	if !current {
		return Result{Status: OutOfOrder}
	}
	last.firstLeg = max(last.firstLeg, c.TargetEpoch+1)
	s.transferred[from] = last
	return Result{Data: codec.AppendUint(nil, last.position)}
}

// Position decodes the data of a Seal's result.
func (r Result) Position() uint64 { return codec.NewReader(r.Data).Uint() }
