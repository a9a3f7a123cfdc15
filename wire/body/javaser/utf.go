package javaser

import (
	"math"
	"unicode/utf16"
	"unicode/utf8"
)

// Java's modified UTF-8 writes U+0000 as C0 80 and each UTF-16 surrogate as
// three bytes of its own.

// AppendModifiedUTF8 appends s as Java encodes it, without a length. An unpaired
// surrogate from DecodeModifiedUTF8 is kept; any other stray byte becomes U+FFFD.
func AppendModifiedUTF8(dst []byte, s string) []byte {
	plain := 0 // how many leading bytes read the same in both encodings
	for plain < len(s) && s[plain] != 0 && s[plain] < utf8.RuneSelf {
		plain++
	}
	dst, s = append(dst, s[:plain]...), s[plain:]
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == 0:
			dst = append(dst, 0xC0, 0x80)
		case surrogateAt(s) != 0:
			dst, size = append(dst, s[:3]...), 3
		case r > math.MaxUint16:
			high, low := utf16.EncodeRune(r)
			dst = appendSurrogate(appendSurrogate(dst, high), low)
		default:
			dst = utf8.AppendRune(dst, r)
		}
		s = s[size:]
	}
	return dst
}

// DecodeModifiedUTF8 converts Java's encoding, or standard UTF-8, to a Go string. An unpaired surrogate becomes U+FFFD.
// With keepUnpaired it keeps its three bytes instead, so that encoding restores it.
func DecodeModifiedUTF8(data []byte, keepUnpaired bool) (_ string, valid bool) {
	if utf8.Valid(data) {
		return string(data), true
	}
	text := make([]byte, 0, len(data))
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		switch first := surrogateAt(data); {
		case size > 1 || r != utf8.RuneError:
			text = append(text, data[:size]...)
		case len(data) >= 2 && data[0] == 0xC0 && data[1] == 0x80:
			text, size = append(text, 0), 2
		case first == 0:
			return "", false
		default:
			switch r = utf16.DecodeRune(first, surrogateAt(data[3:])); {
			case r != utf8.RuneError:
				text, size = utf8.AppendRune(text, r), 6
			case keepUnpaired:
				text, size = append(text, data[:3]...), 3
			default:
				text, size = utf8.AppendRune(text, utf8.RuneError), 3
			}
		}
		data = data[size:]
	}
	return string(text), true
}

// surrogateAt returns the surrogate that s begins with, or 0.
func surrogateAt[T string | []byte](s T) rune {
	if len(s) < 3 || s[0] != 0xED || s[1]&0xE0 != 0xA0 || s[2]&0xC0 != 0x80 {
		return 0
	}
	return 0xD000 | rune(s[1]&0x3F)<<6 | rune(s[2]&0x3F)
}

func appendSurrogate(dst []byte, r rune) []byte {
	return append(dst, 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
}
