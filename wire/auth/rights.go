package auth

import (
	"iter"

	"github.com/quoratemq/quorate/fsm/settings"
)

// AllRights is what an admin has everywhere.
const AllRights = settings.Read | settings.Write | settings.Create

// RightsOnPattern returns the rights that the user's roles have on every topic
// that a wildcard can match, now or later. grants yields the names and patterns
// that set roles, the most specific first.
func (id Identity) RightsOnPattern(pattern string, grants iter.Seq2[string, settings.Roles]) settings.Rights {
	wanted, rights := segmentsOf(pattern), AllRights
	for name, roles := range grants {
		given := segmentsOf(name)
		if !overlaps(given, wanted) {
			continue
		}
		if rights &= roles.RightsOf(id.Roles); rights == 0 || covers(given, wanted) {
			return rights
		}
	}
	return 0 // it can match a topic on which nothing is granted
}
