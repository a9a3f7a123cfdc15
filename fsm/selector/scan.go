package selector

import (
	"strings"
	"unicode/utf8"
)

const whitespace = " \t\f\r\n"

// nameQuote encloses a property's name that is not an identifier. A double quote would
// not do: a string in double quotes is a common mistake, which must remain an error.
const nameQuote = "`"

type tokenKind uint8

const (
	endToken tokenKind = iota
	nameToken
	numberToken
	stringToken
	symbolToken // an operator, punctuation, or a keyword in upper case
)

type token struct {
	kind       tokenKind
	text       string // for a string or a name, without its quoting
	start, end int
}

// scan splits text into tokens, of which the last is an endToken.
func scan(text string) ([]token, error) {
	var tokens []token
	for at := 0; ; {
		at = len(text) - len(strings.TrimLeft(text[at:], whitespace))
		if at == len(text) {
			return append(tokens, token{start: at, end: at}), nil
		}
		t, err := scanToken(text, at)
		if err != nil {
			return nil, err
		}
		tokens = append(tokens, t)
		at = t.end
	}
}

func scanToken(text string, at int) (token, error) {
	rest := text[at:]
	take := func(kind tokenKind, length int) (token, error) {
		return token{kind, rest[:length], at, at + length}, nil
	}
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case first == '\'':
		return scanQuoted(text, at, stringToken, "string")
	case strings.HasPrefix(rest, nameQuote):
		return scanQuoted(text, at, nameToken, "name")
	case isDigit(first), first == '.' && len(rest) > 1 && isDigit(rune(rest[1])):
		return take(numberToken, numberLength(rest))
	case isNamePart(first):
		name := rest[:len(rest)-len(strings.TrimLeftFunc(rest, isNamePart))]
		if word, ok := keyword(name); ok {
			return token{symbolToken, word, at, at + len(name)}, nil
		}
		return take(nameToken, len(name))
	case strings.HasPrefix(rest, "<>"), strings.HasPrefix(rest, "<="), strings.HasPrefix(rest, ">="):
		return take(symbolToken, 2)
	case strings.HasPrefix(rest, "!="):
		return token{}, errorAt(text, at, "write <> for \"not equal\"")
	case strings.HasPrefix(rest, "=="):
		return token{}, errorAt(text, at, "write = for \"equal\"")
	case strings.ContainsRune("=<>+-*/(),", first):
		return take(symbolToken, 1)
	case first == '"':
		return token{}, errorAt(text, at, "strings take single quotes")
	}
	return token{}, errorAt(text, at, "unexpected character %+q", first)
}

// scanQuoted reads up to the quote that matches the one at start. A doubled quote stands for itself.
func scanQuoted(text string, start int, kind tokenKind, what string) (token, error) {
	quote := text[start : start+1]
	for at := start + 1; at < len(text); at++ {
		if text[at] != text[start] {
			continue
		}
		if !strings.HasPrefix(text[at+1:], quote) {
			return token{kind, strings.ReplaceAll(text[start+1:at], quote+quote, quote), start, at + 1}, nil
		}
		at++
	}
	return token{}, errorAt(text, start, "the %s has no closing quote", what)
}

// numberLength takes all that could belong to a number, so that 12abc is one
// bad number and not a number and a name.
func numberLength(s string) int {
	exponent := "eE"
	if strings.HasPrefix(s, "0x") || strings.HasPrefix(s, "0X") {
		exponent = "pP"
	}
	for i := 1; i < len(s); i++ {
		c := rune(s[i])
		sign := (c == '+' || c == '-') && strings.IndexByte(exponent, s[i-1]) >= 0
		if !sign && c != '.' && c != '_' && !isDigit(c) && !isLetter(c) {
			return i
		}
	}
	return len(s)
}

// keyword folds ASCII letters only: Unicode folding would read "ın" as IN.
func keyword(name string) (string, bool) {
	if strings.TrimLeftFunc(name, isLetter) != "" {
		return "", false
	}
	switch word := strings.ToUpper(name); word {
	case "NULL", "TRUE", "FALSE", "NOT", "AND", "OR", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE":
		return word, true
	}
	return "", false
}

func isDigit(r rune) bool  { return '0' <= r && r <= '9' }
func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

// isNamePart accepts every character that can be seen in a Java identifier.
// Java's own rule moves with each Unicode version, which replicas must not, so
// beyond ASCII this refuses only the fixed ranges that hold the likely
// mistakes: odd spaces, typographic quotes and mathematical signs.
func isNamePart(r rune) bool {
	switch {
	case r < utf8.RuneSelf:
		return isLetter(r) || isDigit(r) || r == '_' || r == '$'
	case r == '‿', r == '⁀', r == '⁔': // connecting punctuation
		return true
	case r <= 0xA1, r == '«', r == '´', r == '»', r == '×', r == '÷', r == utf8.RuneError,
		0x2000 <= r && r <= 0x206F, 0x2190 <= r && r <= 0x2BFF, 0x3000 <= r && r <= 0x3004:
		return false
	}
	return true
}

// Rename returns a selector with each name replaced by what rename makes of it.
// Text that cannot be read is returned as it is, for [Compile] to refuse.
func Rename(text string, rename func(string) string) string {
	if len(text) > MaxLength {
		return text
	}
	tokens, err := scan(text)
	if err != nil {
		return text
	}
	var renamed strings.Builder
	copied := 0
	for _, t := range tokens {
		if t.kind != nameToken {
			continue
		}
		if name := rename(t.text); name != t.text {
			renamed.WriteString(text[copied:t.start] + nameQuote + strings.ReplaceAll(name, nameQuote, nameQuote+nameQuote) + nameQuote)
			copied = t.end
		}
	}
	return renamed.String() + text[copied:]
}
