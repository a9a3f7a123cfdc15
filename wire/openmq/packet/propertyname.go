package packet

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
)

// The Java client refuses to set a property whose name is not a Java identifier, so it could not
// copy one. It gets such a name with each illegal byte escaped: content-type as content_$2D_type.
//
// A stored name that only looks like an escaped one gains a final $, and loses it on the way back.
// So two different names never collide, and a name that Java chose always returns to Java as it was.
const (
	escapeStart = "_$"
	literalMark = "$"
)

var escapePattern = regexp.MustCompile(`_\$[0-9A-F]{2}_`)

// JavaName returns the name under which a Java client knows a property.
func JavaName(stored string) string {
	if plainName(stored) {
		return stored
	}
	name := stored
	if !settable(stored) {
		name = escapeName(stored)
	} else if _, escaped := unescapeName(strings.TrimRight(stored, literalMark)); escaped {
		name += literalMark
	}
	// Java counts no more bytes than Go for an identifier. A longer name would not fit in a packet.
	if len(name) > message.MaxPropertyTextSize {
		return stored
	}
	return name
}

// StoredName is the inverse of [JavaName].
func StoredName(java string) string {
	if !strings.Contains(java, escapeStart) {
		return java
	}
	unmarked := strings.TrimRight(java, literalMark)
	switch stored, escaped := unescapeName(unmarked); {
	case !escaped:
		return java
	case unmarked == java:
		return stored
	}
	return strings.TrimSuffix(java, literalMark)
}

// JavaProperties returns properties under the names of [JavaName]. It copies them only if a name changes.
func JavaProperties(stored message.Properties) message.Properties {
	for i := range stored {
		if !plainName(stored[i].Name) {
			renamed := slices.Clone(stored)
			for ; i < len(stored); i++ {
				renamed[i].Name = JavaName(stored[i].Name)
			}
			return renamed
		}
	}
	return stored
}

// RestoreNames gives properties that came from a Java client the names of [StoredName], in place.
func RestoreNames(properties message.Properties) {
	for i := range properties {
		properties[i].Name = StoredName(properties[i].Name)
	}
}

// plainName is the quick test for the usual name: ASCII letters, digits and _, and no keyword.
func plainName(name string) bool {
	for i := range len(name) {
		if c := name[i]; (c|0x20)-'a' >= 26 && c != '_' && (i == 0 || c-'0' >= 10) {
			return false
		}
	}
	return !selectorKeyword(name)
}

// selectorKeyword reports the words that the Java client refuses, in any case as Java folds it.
func selectorKeyword(name string) bool {
	var folded [len("between")]byte
	size := 0
	for _, r := range name {
		if r >= utf8.RuneSelf {
			r = unicode.ToLower(unicode.ToUpper(r))
		}
		if r >= utf8.RuneSelf || size == len(folded) || !unicode.IsLetter(r) {
			return false
		}
		folded[size] = byte(r) | 0x20
		size++
	}
	switch string(folded[:size]) {
	case "null", "true", "false", "not", "and", "or", "between", "like", "in", "is":
		return true
	}
	return false
}

// settable reports whether the Java client would set a property of this name.
func settable(name string) bool {
	for i, r := range name {
		if !identifierChar(r, i == 0) {
			return false
		}
	}
	return !selectorKeyword(name)
}

// identifierChar follows Java's Character class. The client tests each UTF-16 unit, so no character above U+FFFF passes.
func identifierChar(r rune, first bool) bool {
	switch {
	case r > 0xFFFF:
		return false
	case unicode.In(r, unicode.L, unicode.Nl, unicode.Sc, unicode.Pc):
		return true
	}
	ignorable := r <= 0x08 || 0x0E <= r && r <= 0x1B || 0x7F <= r && r <= 0x9F
	return !first && (ignorable || unicode.In(r, unicode.Nd, unicode.Mc, unicode.Mn, unicode.Cf))
}

// escapeName also escapes $, so that all escapes in the result are its own.
func escapeName(name string) string {
	var escaped []byte
	keyword := selectorKeyword(name)
	for at := 0; at < len(name); {
		r, size := utf8.DecodeRuneInString(name[at:])
		if r != '$' && r != 0 && identifierChar(r, at == 0) && (at > 0 || !keyword) {
			escaped = append(escaped, name[at:at+size]...)
		} else {
			for _, b := range []byte(name[at : at+size]) {
				escaped = fmt.Appendf(escaped, "%s%02X_", escapeStart, b)
			}
		}
		at += size
	}
	return string(escaped)
}

// unescapeName succeeds only for what escapeName makes of a name that needs it.
func unescapeName(escaped string) (string, bool) {
	stored := escapePattern.ReplaceAllStringFunc(escaped, func(escape string) string {
		b, _ := hex.DecodeString(strings.Trim(escape, "_$")) // the pattern has checked the digits
		return string(b)
	})
	return stored, !settable(stored) && escapeName(stored) == escaped
}
