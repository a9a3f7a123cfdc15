package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// WildcardSerial marks the serial of a transaction that is one send to a wildcard. Such a send is for the
// topics that exist, so a topic's deletion neither waits for it nor refuses it.
const WildcardSerial = 1 << 63

// DecideSend is Decide for the copies of one send to a wildcard, which are a transaction of
// their own. The send's number is used up in the same step, so it has one outcome for all topics.
//
// It answers RolledBack if the copies are not stored. A resend's copies never are: it gets the
// first outcome again, as RefusedBefore or as OK with Repeat. The other participants must be told.
type DecideSend struct {
	Serial uint64
	Others []uint32
	// Pattern and Numbering name the send, if the client numbered it.
	Pattern   string
	Numbering Numbering
	// Refused says that a participant has not prepared, or that the node itself refuses the send.
	Refused bool
	// Resent is as in Send.
	Resent bool
}

// The flags of a DecideSend are stored.
const (
	decideRefused byte = 1 << iota
	decideResent
)

func (c *DecideSend) code(f *codec.Coder) {
	f.Require(format.V2)
	flags := codec.FlagIf(c.Refused, decideRefused) | codec.FlagIf(c.Resent, decideResent)
	f.Fields(codec.Word(&c.Serial), &c.Others, &flags)
	if f.Check(flags <= decideRefused|decideResent, "unknown flags"); f.Reading() {
		c.Refused, c.Resent = flags&decideRefused != 0, flags&decideResent != 0
	}
	if f.Present(c.Numbering.Sequence != 0) {
		f.Fields(&c.Pattern, codec.Value(&c.Numbering, Numbering.append, readNumbering))
		codeProducerID(&c.Numbering.Producer, f)
	}
}

func (c *DecideSend) apply(s *State, call invocation) Result {
	me := call.conn.client
	id, committed := TxID{Connection: me.id, Serial: c.Serial}, false
	decide := func() Status {
		if committed = !c.Refused && s.Transactions.prepared[id] != nil; !committed {
			return RolledBack
		}
		if s.Transactions.finish(id, Consumed); len(c.Others) > 0 {
			s.Transactions.decisions[id] = &decision{participants: c.Others, driver: s.Transactions.driverOf(call.conn)}
		}
		return OK
	}
	var status Status
	if c.Numbering.Sequence == 0 {
		status = decide()
	} else {
		status = s.Clients.storeOnce(me, &Send{Destination: message.Destination{Kind: message.Topic, Name: c.Pattern}, Numbering: c.Numbering, Resent: c.Resent}, decide)
	}
	if committed {
		return Result{}
	}
	if s.Transactions.finish(id, Interrupted); status != OK {
		return Result{Status: status}
	}
	return Result{Data: encodeBranches(s.Transactions.leftUnfinished(me))}
}

// leftUnfinished returns the commits of a client's earlier epochs that participants may not have heard of, oldest first.
func (ts *Transactions) leftUnfinished(c *client) (branches []Branch) {
	for id, d := range sortedBy(ts.decisions, TxID.Compare) {
		if id.Connection == c.id && d.driver.epoch != c.epoch {
			branches = append(branches, Branch{Tx: id, Participants: d.participants})
		}
	}
	return branches
}

// Repeat reports whether a DecideSend found its send stored already. The first copies may then still
// be prepared in other partitions: Branches lists what must be finished before any later send is.
func (r Result) Repeat() bool { return r.Status == OK && len(r.Data) > 0 }
