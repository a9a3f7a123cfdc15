package client

import (
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func TestSlabIsKeptWhileAWriterMayReadIt(t *testing.T) {
	const request = 7
	for name, c := range map[string]struct {
		resent    bool
		writing   int64 // the first request of the batch that is being written
		wantUsers int
	}{
		"written":                {},
		"a later batch":          {writing: request + 1},
		"an early reply":         {writing: request, wantUsers: 1},
		"later in the batch":     {writing: request - 1, wantUsers: 1},
		"sent on an earlier one": {resent: true, wantUsers: 1},
	} {
		p := &Producer{}
		s := &send{producer: p, resent: c.resent, payload: p.keep(&payload{message: message.Message{Body: []byte("body")}, borrowed: true})}
		p.backlog.count++
		held := s.slab
		var sock socket
		sock.writing, sock.firstSend = c.writing != 0, c.writing
		sock.sends = map[int64]*send{request: s}
		sock.onSendReply(packet.NewReply(packet.TextMessage, request, packet.StatusOK))
		if !s.done || held.Users != c.wantUsers || p.slab != nil {
			t.Errorf("%s: done is %v, the slab has %d users, and the idle producer has %p", name, s.done, held.Users, p.slab)
		}
	}
}
