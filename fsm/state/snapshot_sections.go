package state

import (
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

// sections hold the state that version 1 did not have, in order of their tags.
// They are read after the rest of a snapshot.
//
// Entries of version 1 must leave them empty. Replicas start from snapshots that
// were taken at different entries, so they would otherwise disagree.
var sections = []codec.Section[*State]{
	{Tag: 10, Code: codeTopicNotes, Used: func(s *State) bool { return s.Bodies.topicNotes.Len() > 0 }},
	{Tag: 11, Code: codeJobs, Used: func(s *State) bool { return len(s.Outboxes.jobs) > 0 }},
	{Tag: 20, Code: codeFormerNames, Used: func(s *State) bool { return len(s.temporaries.former) > 0 }},
	{Tag: 50, Code: codeLapsed, Used: func(s *State) bool { return s.Policies.lapsed > 0 }},
	{Tag: 60, Code: codeBridges, Used: func(s *State) bool { return len(bridgeKeys(s)) > 0 }},
	{Tag: 70, Code: codeSettlements, Used: func(s *State) bool { return s.store.settling.Len() > 0 }},
	{Tag: 71, Code: codeLeaving, Used: func(s *State) bool { return s.Clients.leaving.Len() > 0 }},
	{Tag: 72, Code: codeForgotten, Used: func(s *State) bool { return s.Clients.forgot.some() }},
	{Tag: 80, Code: codeRefusals, Used: func(s *State) bool { return s.Refusals.Any() }},
	{Tag: 90, Code: codePostponed, Used: func(s *State) bool { return len(postponedClients(s)) > 0 }},
	{Tag: 100, Code: codeSoleClaims, Used: func(s *State) bool { return len(soleClaims(s)) > 0 }},
	{Tag: 110, Code: codeProducers, Used: func(s *State) bool { return s.Clients.producers.count() > 0 }},
	{Tag: 120, Code: codeExclusions, Used: func(s *State) bool { return len(excludingConsumers(s)) > 0 }},
}

// each codes the items of a section, which have no count. When reading, it passes zero values until the section ends.
func each[T any](f *codec.Coder, items []T, one func(T)) {
	for f.Reading() && f.In.Len() > 0 {
		one(*new(T))
	}
	for i := 0; !f.Reading() && i < len(items); i++ {
		one(items[i])
	}
}

func codeTopicNotes(s *State, f *codec.Coder) {
	each(f, slices.Collect(s.Bodies.topicNotes.All()), func(n topicNote) {
		if f.Fields(&n.body, &n.topic, &n.users); f.Reading() {
			s.Bodies.topicNotes.Insert(n)
		}
	})
}

func codeJobs(s *State, f *codec.Coder) {
	each(f, slices.Sorted(maps.Keys(s.Outboxes.jobs)), func(id JobID) {
		if f.Fields(codec.Word(&id)); f.Reading() {
			s.Outboxes.jobs[id] = new(job)
		}
		j := s.Outboxes.jobs[id]
		f.Fields(&j.taken, &j.returned, &j.cancelled, &j.usedAt)
	})
}

func codeFormerNames(s *State, f *codec.Coder) {
	each(f, slices.Sorted(maps.Keys(s.temporaries.former)), func(user string) {
		var names []formerName
		if !f.Reading() {
			names = s.temporaries.former[user]
		}
		f.Fields(&user, codec.List(&names, func(name *formerName, f *codec.Coder) {
			if f.Fields(codec.Word(&name.hash), &name.cleanup); f.Reading() {
				s.temporaries.remember(user, *name)
			}
		}))
	})
}

func codeLapsed(s *State, f *codec.Coder) { f.Fields(&s.Policies.lapsed) }

func bridgeKeys(s *State) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Queues.byKey)), func(key string) bool { return !s.Queues.byKey[key].subscription.bridge })
}

func codeBridges(s *State, f *codec.Coder) {
	each(f, bridgeKeys(s), func(key string) {
		if f.Fields(&key); f.Reading() && f.Check(s.Queues.byKey[key] != nil, "a bridge without its subscription") {
			s.Queues.byKey[key].subscription.bridge = true
		}
	})
}

// codeSettlements leaves out the records, which follow the sections.
func codeSettlements(s *State, f *codec.Coder) {
	each(f, slices.Collect(s.store.settling.All()), func(id QueueID) {
		f.Fields(codec.Uint(&id))
		if q := s.Queues.byID[id]; f.Check(q != nil, "a settlement has no queue") {
			list := q.settlements
			f.Fields(codec.List(&list, func(st **settlement, f *codec.Coder) {
				if f.Reading() {
					*st = new(settlement)
				}
				if f.Fields(codec.Byte(&(*st).how)); f.Reading() {
					s.store.settleLater(q, *st)
				}
			}))
		}
	})
}
