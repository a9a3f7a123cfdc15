package meta

import "github.com/quoratemq/quorate/fsm/codec"

// ruleSections hold the rules that version 1 did not have, in order of their tags.
//
// Commands of version 1 must leave them empty. Replicas start from snapshots that
// were taken at different entries, so they would otherwise disagree.
var ruleSections = []codec.Section[*rules]{
	{Tag: 20, Append: appendDeclared, Read: readDeclared},
	{Tag: 21, Append: appendTokens, Read: readTokens},
	{Tag: 60, Append: appendRemovedBridges, Read: readRemovedBridges},
}
