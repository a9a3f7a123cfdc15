// Package selector compiles and evaluates JMS message selectors.
//
// Selectors run inside the replicated state machine, so both the verdict of
// Compile and the result of Matches are the same on every CPU and with every Go
// release: each floating-point operation is rounded on its own, and nothing
// consults Go's Unicode tables. No input makes either call panic.
package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
)

// Limits that bound the work of one match. Stored selectors are compiled again
// on every restart, so these may grow but never shrink.
const (
	// MaxLength is the longest selector, in bytes.
	MaxLength = 64 << 10
	// MaxDepth is the deepest nesting of parentheses, NOT and signs.
	MaxDepth = 100
	// MaxPatterns is the most LIKE patterns in one selector.
	MaxPatterns = 256
	// MaxPatternLength is the most characters that one LIKE pattern may match
	// one by one, which is all of them but its % signs and escapes.
	MaxPatternLength = 1023
)

// Selector is a compiled message selector. It is immutable, so any number of
// goroutines may share it. A nil *Selector matches every message.
type Selector struct {
	text string
	root *node
	cost cost
}

// SyntaxError says why a selector was refused, and where.
type SyntaxError struct {
	// Position counts characters from 1. One past the last character means
	// that the selector ended too soon.
	Position int
	Reason   string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("invalid selector at position %d: %s", e.Position, e.Reason)
}

func errorAt(text string, offset int, format string, args ...any) error {
	return &SyntaxError{
		Position: utf8.RuneCountInString(text[:offset]) + 1,
		Reason:   fmt.Sprintf(format, args...),
	}
}

// Compile parses text. Blank text gives a nil *Selector and no error. Every
// error is a *SyntaxError.
func Compile(text string) (*Selector, error) {
	if len(text) > MaxLength {
		return nil, errorAt(text, MaxLength, "the selector is longer than %d bytes", MaxLength)
	}
	if strings.Trim(text, whitespace) == "" {
		return nil, nil
	}
	tokens, err := scan(text)
	if err != nil {
		return nil, err
	}
	p := parser{text: text, tokens: tokens}
	root, err := p.selector()
	if err != nil {
		return nil, err
	}
	return &Selector{text: text, root: root, cost: costOf(root)}, nil
}

// Matches reports whether the selector is true of m: false and unknown both
// reject it. It reads only m's header and properties. It allocates only where
// JMSMessageID is tested other than against a string or a list of them.
func (s *Selector) Matches(m *message.Message) bool {
	return s == nil || s.root.test(m) == yes
}

// String returns the text that was compiled, or "" for a nil *Selector.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}
