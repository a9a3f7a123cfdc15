package state

import "github.com/quoratemq/quorate/fsm/codec"

// sections hold the state that version 1 did not have, in order of their tags.
// They are read after the rest of a snapshot.
//
// Entries of version 1 must leave them empty. Replicas start from snapshots that
// were taken at different entries, so they would otherwise disagree.
var sections = []codec.Section[*State]{
	{Tag: 10, Append: appendTopicNotes, Read: readTopicNotes},
	{Tag: 11, Append: appendJobs, Read: readJobs},
	{Tag: 20, Append: appendFormerNames, Read: readFormerNames},
	{Tag: 50, Append: appendLapsed, Read: readLapsed},
	{Tag: 60, Append: appendBridges, Read: readBridges},
}

func appendTopicNotes(dst []byte, s *State) []byte {
	for n := range s.Bodies.topicNotes.All() {
		dst = codec.AppendCount(codec.AppendString(codec.AppendUint(dst, n.body), n.topic), n.users)
	}
	return dst
}

func readTopicNotes(r *codec.Reader, s *State) {
	for r.Len() > 0 {
		s.Bodies.topicNotes.Insert(topicNote{body: r.Uint(), topic: r.Text(), users: int(r.Uint32())})
	}
}

func appendJobs(dst []byte, s *State) []byte {
	for id, j := range sorted(s.Outboxes.jobs) {
		dst = codec.AppendUint(codec.AppendUint(codec.AppendWord(dst, uint64(id)), j.taken), j.returned)
		dst = codec.AppendUint(codec.AppendBool(dst, j.cancelled), j.usedAt)
	}
	return dst
}

func readJobs(r *codec.Reader, s *State) {
	for r.Len() > 0 {
		id := JobID(r.Word())
		s.Outboxes.jobs[id] = &job{taken: r.Uint(), returned: r.Uint(), cancelled: r.Bool(), usedAt: r.Uint()}
	}
}

func appendFormerNames(dst []byte, s *State) []byte {
	for user, names := range sorted(s.temporaries.former) {
		dst = codec.AppendList(codec.AppendString(dst, user), names, func(dst []byte, name formerName) []byte {
			return codec.AppendUint(codec.AppendWord(dst, name.hash), name.cleanup)
		})
	}
	return dst
}

func readFormerNames(r *codec.Reader, s *State) {
	for r.Len() > 0 {
		user := r.Text()
		for n := r.Count(); n > 0 && r.Err() == nil; n-- {
			s.temporaries.remember(user, formerName{r.Word(), r.Uint()})
		}
	}
}

func appendLapsed(dst []byte, s *State) []byte {
	if s.Policies.lapsed == 0 {
		return dst
	}
	return codec.AppendUint(dst, s.Policies.lapsed)
}

func readLapsed(r *codec.Reader, s *State) { s.Policies.lapsed = r.Uint() }

func appendBridges(dst []byte, s *State) []byte {
	for key, q := range sorted(s.Queues.byKey) {
		if q.subscription.bridge {
			dst = codec.AppendString(dst, key)
		}
	}
	return dst
}

func readBridges(r *codec.Reader, s *State) {
	for r.Len() > 0 {
		if q := s.Queues.byKey[r.Text()]; q != nil {
			q.subscription.bridge = true
		} else {
			r.Fail("a bridge without its subscription")
		}
	}
}
