package amqp

import (
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/wire/amqp/frame"
)

// After a failover, Qpid JMS repeats the sends that had no answer. Its default message-id is the ID of the producer, a
// hyphen and a rising number. The ID alone proves nothing, since any application may forward a message with it. So it
// counts only on that producer's own link, which has the producer's ID as its source and in its name.

// producerIDOf returns the ID of the Qpid JMS producer that attaches a link, without "ID:". For other links it is empty.
func producerIDOf(request *frame.Attach) string {
	if source := request.Source; source != nil && strings.HasPrefix(request.Name, "qpid-jms:sender:"+source.Address+":") {
		return strings.TrimPrefix(source.Address, "ID:")
	}
	return ""
}

// sequenceOf returns the number that a producer gave a message, or zero if it has not made that ID.
func sequenceOf(messageID, producer string) uint64 {
	rest, own := strings.CutPrefix(strings.TrimPrefix(messageID, "ID:"), producer)
	if producer == "" || !own || !strings.HasPrefix(rest, "-") || strings.HasPrefix(rest, "-0") {
		return 0
	}
	number, err := strconv.ParseUint(rest[1:], 10, 63)
	if err != nil {
		return 0
	}
	return number
}
