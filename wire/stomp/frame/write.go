package frame

import (
	"strconv"
	"unicode/utf8"
)

// HeartBeat is what a peer sends between frames to show that it lives.
const HeartBeat = "\n"

// Append appends the frame as a peer of version v reads it.
func (f *Frame) Append(dst []byte, v Version) []byte {
	return append(append(f.AppendHead(dst, v), f.Body...), 0)
}

// AppendHead appends all that comes before the body, which a NUL must follow.
// A frame with a body, or with a content-length header, gets the true length.
//
// What a version cannot express is made harmless: NUL and bytes that are not
// UTF-8 become U+FFFD, and 1.0 shows a line feed as \n and a name's colon as \c.
func (f *Frame) AppendHead(dst []byte, v Version) []byte {
	v = f.Command.syntax(v)
	dst = append(append(dst, f.Command...), '\n')
	sized := len(f.Body) > 0
	for _, h := range f.Headers {
		if h.Name == ContentLength {
			sized = true
			continue
		}
		dst = append(appendEscaped(dst, h.Name, v, true), ':')
		dst = append(appendEscaped(dst, h.Value, v, false), '\n')
	}
	if sized {
		dst = strconv.AppendInt(append(dst, ContentLength+":"...), int64(len(f.Body)), 10)
		dst = append(dst, '\n')
	}
	return append(dst, '\n')
}

func appendEscaped(dst []byte, text string, v Version, isName bool) []byte {
	for _, r := range text {
		switch {
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r' && v >= V12:
			dst = append(dst, `\r`...)
		case r == ':' && (v >= V11 || isName):
			dst = append(dst, `\c`...)
		case r == '\\' && v >= V11:
			dst = append(dst, `\\`...)
		case r == 0:
			dst = utf8.AppendRune(dst, utf8.RuneError)
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}
