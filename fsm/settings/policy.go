package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
)

// Entry is what an operator has set on a destination or, if the name has a
// wildcard, on all of its kind that match: a policy.
type Entry struct {
	Destination message.Destination
	Values      Values
}

// IsPolicy reports whether d's name is a pattern. Unlike in a subscription, a
// queue's name can be one.
func IsPolicy(d message.Destination) bool { return !d.Temporary() && strings.ContainsAny(d.Name, "*>") }

// Validate checks the name, and that the values suit it.
func (e Entry) Validate() error {
	d, own := e.Destination, &e.Values.values
	if err := d.Validate(); err != nil {
		return err
	}
	switch {
	case d.Temporary():
		return errors.New("a temporary destination has no settings")
	case slices.Contains(own.Aliases, d.Name):
		return fmt.Errorf("aliases: %s cannot be an alias of itself", d)
	case own.DeadLetter == d:
		return fmt.Errorf("dead_letter: %s cannot be its own target", d)
	case own.ExpiryDestination == d:
		return fmt.Errorf("expiry_destination: %s cannot be its own target", d)
	case own.InMemory && e.Values.namesPartition():
		return fmt.Errorf("in_memory: %s cannot also be in the partition %q", d, own.Partition)
	case !IsPolicy(d):
		return nil
	case (message.Destination{Kind: message.Topic, Name: d.Name}).Validate() != nil:
		return fmt.Errorf("the policy %q has a misplaced wildcard: * and ** stand alone between dots, and > comes last", d.Name)
	}
	for setting := range e.Values.descriptors() {
		if setting.EntryOnly {
			return fmt.Errorf("%s: a policy such as %q cannot have this setting", setting.Key, d.Name)
		}
	}
	return nil
}

// Resolve returns d's settings. Each comes from d's own values, or else from
// the most specific policy that matches and gives it, or else is the default.
// The policies must be sorted by Compare.
//
// Only a policy that starts with "mq." reaches the broker's own destinations. One
// for ">" must neither suspend the dead message queue nor open it to more readers.
func Resolve(d message.Destination, own Values, policies []Entry) Settings {
	s := DefaultFor(d)
	for i := range policies {
		if policies[i].Covers(d) {
			policies[i].Values.overrule(&s)
		}
	}
	own.overrule(&s)
	// A policy for "orders.>" that names orders.dead must not make that one feed itself.
	if s.DeadLetter == d {
		s.DeadLetter = DeadMessageQueue
	}
	if s.ExpiryDestination == d {
		s.ExpiryDestination = DeadMessageQueue
	}
	return s
}

// overrule puts v over less specific values. Naming a partition turns in_memory off.
func (v *Values) overrule(s *Settings) {
	if v.applyTo(s); v.namesPartition() {
		s.InMemory = false
	}
}

func (v *Values) namesPartition() bool {
	return v.values.Partition != "" && v.values.Partition != DefaultPartition
}

// Source returns the entry or policy from which Resolve takes a setting. It is
// zero for a default.
func Source(key string, d message.Destination, own Values, policies []Entry) message.Destination {
	if _, given := own.Get(key); given {
		return d
	}
	for i := len(policies) - 1; i >= 0; i-- {
		if _, given := policies[i].Values.Get(key); given && policies[i].Covers(d) {
			return policies[i].Destination
		}
	}
	return message.Destination{}
}

// Covers reports whether the policy applies to d.
func (e *Entry) Covers(d message.Destination) bool {
	pattern := e.Destination
	return pattern.Kind == d.Kind && message.MatchTopic(pattern.Name, d.Name) &&
		(!strings.HasPrefix(d.Name, message.SystemPrefix) || strings.HasPrefix(pattern.Name, message.SystemPrefix))
}

// Compare orders policies from the least specific to the most. The one with
// more literal segments is more specific. Between equals the first segment that
// differs decides: a literal beats *, which beats **, which beats >.
func Compare(a, b Entry) int {
	literalsA, ranksA := specificity(a.Destination.Name)
	literalsB, ranksB := specificity(b.Destination.Name)
	return cmp.Or(cmp.Compare(literalsA, literalsB), slices.Compare(ranksA, ranksB),
		strings.Compare(a.Destination.Name, b.Destination.Name), cmp.Compare(a.Destination.Kind, b.Destination.Kind))
}

func specificity(pattern string) (literals int, ranks []byte) {
	const andBelow, below, several, one, end, literal = 0, 1, 2, 3, 4, 5
	pattern, open := strings.CutSuffix(pattern, ">")
	for segment := range strings.SplitSeq(pattern, ".") {
		switch segment {
		case "":
			ranks = append(ranks, below)
		case "**":
			ranks = append(ranks, several)
		case "*":
			ranks = append(ranks, one)
		default:
			ranks = append(ranks, literal)
			literals++
		}
	}
	if open {
		return literals, append(ranks, andBelow)
	}
	return literals, append(ranks, end)
}
