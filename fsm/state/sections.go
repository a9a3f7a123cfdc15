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
