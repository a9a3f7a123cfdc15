package meta

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

// A node that starts creates what its configuration file declares. The catalog
// remembers enough for it to tell what is new from what an operator has removed.
// A subject names one such thing, as in "user:ana" or "queue:orders".

// maxDeclared bounds the subjects that files have declared, which are never forgotten.
const maxDeclared = 200_000

// Declare records that a configuration file has named some subjects.
type Declare struct{ Subjects []string }

func (c *Declare) code(f *codec.Coder) { f.Fields(&c.Subjects) }

func (c Declare) apply(s *State) error {
	old := s.catalog.rules.declared
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(old, c.Subjects))))
	switch {
	case len(all) > maxDeclared:
		return refuse("configuration files may declare %d things in the life of a cluster", maxDeclared)
	case len(all) > len(old):
		s.draftRules().declared = all
	}
	return nil
}

// Declared reports whether a Declare has named the subject.
func (c *Catalog) Declared(subject string) bool {
	_, found := slices.BinarySearch(c.rules.declared, subject)
	return found
}

// Had reports whether a subject that the cluster lacks was once there. That is known
// of all that was declared, and of the last MaxRules users, policies, providers and variables to go.
func (c *Catalog) Had(subject string) bool {
	return c.Declared(subject) || slices.Contains(c.rules.removed, subject)
}

// noteRemoval needs a draft of the rules.
func (s *State) noteRemoval(subject string) {
	if u := &s.catalog.rules; !s.version1 && !s.catalog.Had(subject) {
		u.removed = slices.Concat(u.removed[max(len(u.removed)+1-MaxRules, 0):], []string{subject})
	}
}

func (u *rules) codeDeclared(f *codec.Coder) {
	f.Fields(&u.declared, &u.removed)
	f.Check(slices.IsSorted(u.declared), "subjects out of order")
}
