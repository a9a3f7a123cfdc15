package messageid

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
)

// Parse undoes message.ID.String, and reports false for any text that this cannot return.
func Parse(text string) (message.ID, bool) {
	// Errors are ignored on the way, because the result is compared with the text.
	rest := strings.TrimPrefix(text, "ID:")
	number := func() int64 {
		sign := int64(1)
		if strings.HasPrefix(rest, "-") {
			sign, rest = -1, rest[1:]
		}
		var digits string
		digits, rest, _ = strings.Cut(rest, "-")
		n, _ := strconv.ParseUint(digits, 10, 64)
		return sign * int64(n)
	}
	sequence := number()
	host, rest, _ := strings.Cut(rest, "-")
	host, random, _ := strings.Cut(strings.TrimSuffix(host, ")"), "(")
	ip, _ := netip.ParseAddr(host)
	address := ip.As16()
	for i := 4; i < 10 && random != ""; i++ {
		var digits string
		digits, random, _ = strings.Cut(random, ":")
		n, _ := strconv.ParseUint(digits, 16, 8)
		address[0], address[i] = 0xFF, byte(n)
	}
	port := number()
	id := message.NewID(number(), address, int32(port), int32(sequence))
	var buffer [96]byte
	return id, string(id.AppendString(buffer[:0])) == text
}
