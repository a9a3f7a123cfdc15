package partition

import (
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// Either consumer may be offered the group's first message, so each closes in turn.
func TestGroupKeepsItsOrderWhenASelectiveConsumerClosesInTheSameEntry(t *testing.T) {
	for closing, staying := range map[uint64]uint64{1: 2, 2: 1} {
		n := newNode(t)
		n.send(0, 2, func(_ int, m *message.Message) { m.Properties.Set("JMSXGroupID", message.String("g")) })
		n.consume(1, "JMSPriority = 4", 0)
		n.consume(2, "JMSPriority = 4", 0)
		n.withCredit(&state.CloseConsumer{Consumer: closing}, 1, 2)
		n.expect(staying, "0")
	}
}
