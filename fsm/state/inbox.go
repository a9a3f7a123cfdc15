package state

import (
	"cmp"
	"maps"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// inbox is the receiving end of other partitions' outboxes. It takes each position of each outbox once, and in order.
type inbox struct {
	env      *env
	receipts map[ForwardSource]Receipt
}

// ForwardSource names an outbox of some partition.
type ForwardSource struct {
	Partition uint32
	Route     Route
}

// Receipt is how far a partition has taken the messages of one outbox.
type Receipt struct {
	Incarnation, Position uint64 // of the last Forward that it took
	Epoch                 uint64 // the TargetEpoch of that Forward
	FirstEpoch            uint64 // the earlier ones are sealed
}

// Receipts returns what the partition has taken from each outbox.
func (s *State) Receipts() map[ForwardSource]Receipt { return maps.Clone(s.inbox.receipts) }

func compareSources(a, b ForwardSource) int {
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), compareRoutes(a.Route, b.Route))
}

// Forward names a message by its position in another partition's outbox, so
// that it is stored once however often, and by whichever leader, it is sent.
type Forward struct {
	Source uint32
	// Incarnation grows when the source starts again with an empty log, and so from position 1.
	Incarnation uint64
	// TargetEpoch is the number of the epoch that it is sent in. After that is sealed, the answer is Stale.
	TargetEpoch uint64
	Position    uint64
	// First says that every earlier position has been committed, if not here then in an earlier epoch.
	First bool
	// Subscription and Expendable, with the send's destination, are the Route.
	Subscription string
	Expendable   bool
	// Alias is the route's name for the destination, if that has become an alias since.
	Alias string
}

func (t Forward) append(dst []byte) []byte {
	dst = codec.AppendUint(codec.AppendUint(codec.AppendUint(codec.AppendUint(dst, uint64(t.Source)), t.Incarnation), t.TargetEpoch), t.Position)
	return codec.AppendString(codec.AppendBool(codec.AppendString(codec.AppendBool(dst, t.First), t.Subscription), t.Expendable), t.Alias)
}

func readForward(r *codec.Reader) Forward {
	return Forward{
		Source: r.Uint32(), Incarnation: r.Uint(), TargetEpoch: r.Uint(), Position: r.Uint(),
		First: r.Bool(), Subscription: r.Text(), Expendable: r.Bool(), Alias: r.Text(),
	}
}

// receiptFor returns an outbox's receipt for an incarnation of its partition, or false if that incarnation is over.
func (in *inbox) receiptFor(from ForwardSource, incarnation uint64) (Receipt, bool) {
	last := in.receipts[from]
	if incarnation > last.Incarnation {
		return Receipt{Incarnation: incarnation}, true
	}
	return last, incarnation == last.Incarnation
}

// receive calls store if a forwarded message is the next of its outbox. A repeat gets OK.
func (in *inbox) receive(send *Send, store func() Status) Status {
	t := send.Forward
	from := ForwardSource{Partition: t.Source, Route: Route{Address: send.address(), Expendable: t.Expendable}}
	from.Route.Destination.Name = cmp.Or(t.Alias, send.Destination.Name)
	last, current := in.receiptFor(from, t.Incarnation)
	switch {
	case !current:
		return OutOfOrder
	case t.Position <= last.Position:
		return OK
	case t.TargetEpoch < last.FirstEpoch:
		return Stale
	case t.Position > last.Position+1 && !t.First:
		return OutOfOrder
	}
	if status := store(); status != OK {
		return status
	}
	if last.Position = t.Position; in.env.version >= format.V2 {
		last.Epoch = t.TargetEpoch
	}
	in.receipts[from] = last
	return OK
}

// Seal makes a partition refuse whatever is still on its way to it in a TargetEpoch of another partition's outbox. It
// answers with the last Position that it took.
type Seal struct {
	Source                   uint32
	Incarnation, TargetEpoch uint64
	Route                    Route
}

func (c *Seal) code(f *codec.Coder) {
	f.Fields(&c.Source, &c.Incarnation, &c.TargetEpoch, c.Route.code)
}

func (c *Seal) apply(s *State, _ invocation) Result {
	from := ForwardSource{Partition: c.Source, Route: c.Route}
	last, current := s.inbox.receiptFor(from, c.Incarnation)
	if !current {
		return Result{Status: OutOfOrder}
	}
	last.FirstEpoch = max(last.FirstEpoch, c.TargetEpoch+1)
	s.inbox.receipts[from] = last
	return Result{Data: codec.AppendUint(nil, last.Position)}
}

// Position decodes the data of a Seal's result.
func (r Result) Position() uint64 { return codec.NewReader(r.Data).Uint() }
