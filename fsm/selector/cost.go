package selector

import (
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

// A usual message has up to UsualProperties, and no text that a selector tests is longer than UsualLength bytes.
const (
	UsualProperties = 32
	UsualLength     = 256
)

// About what each step of a match takes. UsualCost decides whether a logged subscription is
// accepted, so these may change only with the format's version.
const (
	nodeCost      = 20 * time.Nanosecond
	propertyCost  = 2 * time.Nanosecond // to pass over one property in search of another
	messageIDCost = 300 * time.Nanosecond
	charCost      = 3 * time.Nanosecond // for LIKE to read one character, and a third of that for each word of its states
	// comparedPerNanosecond is how many bytes of two strings are compared in that time.
	comparedPerNanosecond = 16
)

// cost is what a selector's text says about the time of a match.
type cost struct {
	fixed, perProperty time.Duration
	// readers are the operations whose time depends on the length of a value.
	readers []*node
	usual   time.Duration
}

func costOf(root *node) (c cost) {
	c.add(root)
	c.usual = c.fixed + c.perProperty*UsualProperties
	for _, n := range c.readers {
		c.usual += n.readingCost(UsualLength)
	}
	return c
}

func (c *cost) add(n *node) {
	c.fixed += nodeCost + time.Duration(len(n.literal.text)/comparedPerNanosecond)
	switch {
	case n.op == opProperty:
		c.perProperty += propertyCost + time.Duration(len(n.name)/comparedPerNanosecond)
	case n.op == opMessageID:
		c.fixed += messageIDCost
	case n.op == opLike, n.op == opIn, (n.op == opEqual || n.op == opNotEqual) && n.operands[0].indexable() && n.operands[1].indexable():
		c.readers = append(c.readers, n)
	}
	for _, operand := range n.operands {
		c.add(operand)
	}
}

// Cost estimates the most time that Matches takes for m, on an ordinary CPU. It does not read the values.
func (s *Selector) Cost(m *message.Message) time.Duration {
	if s == nil {
		return 0
	}
	total := s.cost.fixed + s.cost.perProperty*time.Duration(len(m.Properties))
	for _, n := range s.cost.readers {
		length := max(100, len(m.SenderID)) // no header that the broker makes is longer
		if n.operands[0].indexable() {
			length = len(n.operands[0].eval(m).text)
		}
		total += n.readingCost(length)
	}
	return total
}

// UsualCost returns the most that Cost gives for a usual message.
func (s *Selector) UsualCost() time.Duration {
	if s == nil {
		return 0
	}
	return s.cost.usual
}

// Indexed reports whether s is a single comparison that an Index serves, so that it costs only where it matches.
func (s *Selector) Indexed() bool {
	return s != nil && (s.root.op == opEqual || s.root.op == opIn) && len(s.root.requirement(nil).values) > 0
}

func (n *node) readingCost(length int) time.Duration {
	if n.op == opLike {
		return time.Duration(n.pattern.mostRead(length)) * (charCost + time.Duration(len(n.pattern.loops))*charCost/3)
	}
	return time.Duration(length / comparedPerNanosecond)
}

// mostRead returns how many characters of a text of some length a match can read. Only a % before the end of the
// pattern makes it read more than the pattern has.
func (p *pattern) mostRead(length int) int {
	for i, word := range p.loops {
		if i == len(p.loops)-1 {
			word &^= 1 << (p.length % 64)
		}
		if word != 0 {
			return length
		}
	}
	return min(length, p.length+1)
}
