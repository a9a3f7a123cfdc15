package state

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

func TestCommandsMadeInPlaceAreTheSame(t *testing.T) {
	c := Send{Destination: message.Destination{Kind: message.Queue, Name: "q"}}
	for _, size := range []int{0, 100, ChunkSize, ChunkSize + 1, 3 * ChunkSize, 20*ChunkSize + 7} {
		// The longer head leaves too little room for the Chunks' heads.
		for _, head := range []int{0, ChunkSize - 100} {
			m := &message.Message{Destination: c.Destination, CorrelationID: strings.Repeat("x", head), Body: make([]byte, size)}
			_, _ = rand.NewChaCha8([32]byte{}).Read(m.Body)
			want, got := AppendSend(nil, 300, c, m), AppendSendInPlace(nil, 300, c, m)
			if !slices.EqualFunc(got, want, bytes.Equal) {
				t.Errorf("they differ for a body of %d bytes and a head of %d", size, head)
			}
			if head == 0 && len(got) > 1 && &got[0][0] != &m.Body[0] {
				t.Errorf("a body of %d bytes was copied", size)
			}
		}
	}
}
