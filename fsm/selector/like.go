package selector

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

const (
	maxWords = MaxPatternLength/64 + 1

	// Stand-ins that no character equals.
	noEscape rune = -1
	anyChar  rune = -2
)

// pattern is a LIKE pattern as a bit-parallel automaton. State i means that
// the first i single characters have been matched; a % is a loop on a state.
// All states advance at once, so a match reads each character of the text once
// and never backtracks.
type pattern struct {
	length int      // the accepting state
	loops  []uint64 // the states that have a %

	// Row r of enters holds the states that a character of class r leads into.
	// Class 0 is every character that the pattern does not name.
	enters     []uint64
	named      []rune // sorted; named[i] has class i+1
	asciiClass [utf8.RuneSelf]uint8
}

func compilePattern(text string, escape rune) (*pattern, error) {
	var chars []rune
	var loops [maxWords]uint64
	escaped := false
	for _, r := range text {
		switch {
		case escaped:
			chars, escaped = append(chars, r), false
		case r == escape:
			escaped = true
		case r == '%':
			loops[len(chars)/64] |= 1 << (len(chars) % 64)
		case r == '_':
			chars = append(chars, anyChar)
		default:
			chars = append(chars, r)
		}
		if len(chars) > MaxPatternLength {
			return nil, fmt.Errorf("the pattern is longer than %d characters", MaxPatternLength)
		}
	}
	if escaped {
		return nil, errors.New("the pattern ends with its escape character")
	}
	return newPattern(chars, slices.Clone(loops[:len(chars)/64+1])), nil
}

func newPattern(chars []rune, loops []uint64) *pattern {
	p := &pattern{length: len(chars), loops: loops}
	p.named = slices.DeleteFunc(slices.Clone(chars), func(r rune) bool { return r == anyChar })
	slices.Sort(p.named)
	p.named = slices.Compact(p.named)
	for i, r := range p.named {
		if r < utf8.RuneSelf {
			p.asciiClass[r] = uint8(i + 1)
		}
	}

	words := len(loops)
	wildcards := make([]uint64, words)
	for i, r := range chars {
		if r == anyChar {
			wildcards[(i+1)/64] |= 1 << ((i + 1) % 64)
		}
	}
	p.enters = slices.Repeat(wildcards, len(p.named)+1)
	for i, r := range chars {
		if r != anyChar {
			p.enters[p.class(r)*words+(i+1)/64] |= 1 << ((i + 1) % 64)
		}
	}
	return p
}

func (p *pattern) class(r rune) int {
	if r < utf8.RuneSelf {
		return int(p.asciiClass[r])
	}
	if i, found := slices.BinarySearch(p.named, r); found {
		return i + 1
	}
	return 0
}

func (p *pattern) matches(text string) bool {
	var space [maxWords]uint64
	states := space[:len(p.loops)]
	states[0] = 1
	last, accept := len(states)-1, uint64(1)<<(p.length%64)
	for _, r := range text {
		if states[last]&p.loops[last]&accept != 0 {
			return true // a final % takes the rest
		}
		enters := p.enters[p.class(r)*len(states):]
		var carry, alive uint64
		for i, word := range states {
			states[i] = (word<<1|carry)&enters[i] | word&p.loops[i]
			carry = word >> 63
			alive |= states[i]
		}
		if alive == 0 {
			return false
		}
	}
	return states[last]&accept != 0
}
