package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
)

var phaseNames = []string{"ready", "scheduled", "held", "outgoing", "incoming"}

func (s *script) route() Route {
	return Route{Address: Address{Destination: queueNamed(cmp.Or(s.option("to"), DeadMessageQueue))}, Expendable: s.has("expendable")}
}

func (s *script) nextVersion() uint64 {
	s.version++
	return cmp.Or(s.amount("version"), s.version)
}

// operate runs the verbs that stand for an operator's requests.
func (s *script) operate(verb string) {
	var o Operation
	var d message.Destination
	if verb != "cancel" && verb != "withdraw" {
		d = s.destination()
	}
	switch verb {
	case "refuse":
		o = &Refuse{All: s.has("all"), Add: []message.Destination{d}}
	case "accept":
		o = &Refuse{Remove: []message.Destination{d}}
	case "cancel":
		o = &CancelJob{Job: JobID(s.number(s.word()))}
	case "withdraw":
		o = &Withdraw{Route: s.route(), Ends: s.amount("ends"), Position: s.amount("position"), TargetGone: s.has("gone")}
	case "set":
		c := &Configure{Destination: d, Version: s.nextVersion(), Bridge: s.option("bridge")}
		var changes []string
		for key := range sorted(s.options) {
			changes = append(changes, key+"="+s.option(key))
		}
		c.Settings, o = set(changes...), c
	case "delete":
		o = &Delete{Destination: d, Version: s.nextVersion(), IfEmpty: s.has("if-empty")}
	case "clear":
		o = &Reset{Address: Address{Destination: d}, Counters: s.has("counters"), History: s.has("history")}
	default:
		c := &Remove{Queue: s.main.Queues.byName[d.Name].id, Reason: s.disposition(), Target: s.route().Address, Job: JobID(s.amount("job"))}
		names := s.rest()
		for phase := range PhaseOutgoing {
			page, _, _ := s.main.List(c.Queue, phase, Cursor{}, 100)
			for _, m := range page {
				if slices.Contains(names, s.name(m.Record)) {
					c.Messages = append(c.Messages, m.Cursor)
				}
			}
		}
		o = c
	}
	s.propose(func(e *Entry) { e.Operate(1, o) })
	if result := s.main.results[0].Result; verb == "remove" {
		s.say("%d removed", result.Count())
	} else if !result.Plain() {
		s.say("%s", result.Status)
	}
}

func (s *script) outboxes() {
	for _, backlog := range s.main.Outboxes.Backlogs() {
		for d := range s.main.Outboxes.Entries(backlog.Route, 0) {
			to := ""
			if backlog.Destination != deadMessageQueue {
				to = ", for " + backlog.Destination.Name
			}
			s.say("%d: %s %s at %d%s", d.Position, s.name(d.Record), dispositionNames[d.Reason], d.At, to)
		}
	}
}

// describe runs the verbs that show what operators see.
func (s *script) describe(verb string) {
	if verb == "unfinished" {
		for _, u := range s.main.Transactions.List(100) {
			s.say("%s %s since %d: %d sends, %d acks, %d retries", cmp.Or(u.XID, txName(u.Tx)), u.Stage, u.Since, u.Sends, u.Acks, u.Retries)
		}
		return
	}
	a := Address{Destination: s.destination()}
	if verb == "list" && slices.Index(phaseNames, s.words[0]) >= int(PhaseOutgoing) {
		phase := Phase(s.oneOf(phaseNames))
		for from, more := (Cursor{}), true; more; {
			var page []ListedMessage
			page, from, more = s.main.Outboxes.List(a, phase, from, 1)
			for _, m := range page {
				s.say("%s from %s to %s", s.name(m.Record), m.Origin.Destination.Name, m.Target.Destination.Name)
			}
		}
		return
	}
	id := s.main.Queues.At(a)[0]
	switch verb {
	case "list":
		page, _, _ := s.main.List(id, Phase(s.oneOf(phaseNames)), Cursor{}, 100)
		for _, m := range page {
			s.say("%s", strings.TrimSuffix(fmt.Sprint(s.name(m.Record), " due ", m.Cursor.Due), " due 0"))
		}
	case "details":
		_, d := s.main.Queues.Describe(id)
		s.say("oldest=%d in=%d out=%d keys=%d evicted=%d", d.Oldest, d.LastEnqueued, d.LastDelivered, d.DuplicateKeys, d.KeysEvicted)
	default:
		for _, h := range s.main.Queues.History(id, s.now) {
			s.say("hour %d: in=%d out=%d", h.Start/hourMillis, h.Totals.Enqueued, h.Totals.Acknowledged)
		}
	}
}

// account runs the verbs that show what an operator's action takes, and where messages wait.
func (s *script) account(verb string) {
	switch verb {
	case "job":
		p := s.main.Outboxes.Job(JobID(s.number(s.word())))
		s.say("done=%d waiting=%d returned=%d cancelled=%t", p.Done, p.Waiting, p.Returned, p.Cancelled)
	case "outbox-counts":
		for _, t := range s.main.Outboxes.Counts() {
			s.say("%s to %s: %d %s", t.Origin.Destination.Name, t.Target.Destination.Name, t.Entries, dispositionNames[t.Reason])
		}
		slices.Sort(s.output)
	case "select":
		s.selection = s.main.Inventory(s.main.Queues.At(Address{Destination: s.destination()})).Selections()[0]
		s.say("%d ranges", len(s.selection.Bodies))
	case "selected":
		for _, r := range s.main.Inventory([]QueueID{s.selection.Queue}).Waiting() {
			if s.selection.Has(r) {
				s.say("%s", s.name(r))
			}
		}
	default:
		id := s.main.Queues.byKey[s.word()].id
		s.say("suspended: %v", s.main.Queues.SuspendedTopics(id))
		for r := range s.main.Queues.Ready(id, 0) {
			var m message.Message
			if err := m.Decode(s.main.stored(r)); err != nil {
				s.Fatal(err)
			}
			s.say("%s from %s", s.name(r), s.main.Bodies.TopicOf(r, m.Destination).Name)
		}
	}
}
