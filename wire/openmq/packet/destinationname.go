package packet

import (
	"strings"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
)

// nameEscape comes before a destination's name that the Java client would refuse: order-events travels as
// mq.name.order-events. That client takes any text after "mq.", and no application's destination is there.
const nameEscape = message.SystemPrefix + "name."

// escapeOf returns what goes before a destination's name on the wire, which is usually nothing.
func escapeOf(name string) string {
	for i, r := range name {
		if r < utf8.RuneSelf && inJavaName[r] && (i > 0 || r != '.' && (r < '0' || r > '9')) || r >= utf8.RuneSelf && identifierChar(r, i == 0) {
			continue
		}
		if strings.HasPrefix(name, message.TemporaryPrefix) || strings.HasPrefix(name, message.SystemPrefix) {
			break // the client does not check these
		}
		return nameEscape
	}
	if realName(name) != name {
		return nameEscape
	}
	return ""
}

// inJavaName has the ASCII characters that the Java client takes in a destination's name.
var inJavaName = func() (in [utf8.RuneSelf]bool) {
	for r := range rune(len(in)) {
		in[r] = identifierChar(r, false) || strings.ContainsRune(".*>", r)
	}
	return in
}()

// realName removes the escape. It does so from any name, so that a Java program may put it before all of its names.
func realName(onWire string) string {
	if name, escaped := strings.CutPrefix(onWire, nameEscape); escaped && name != "" {
		return name
	}
	return onWire
}
