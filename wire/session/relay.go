package session

import "github.com/quoratemq/quorate/fsm/message"

// maxRelayed is how many senders a session keeps for Send.
const maxRelayed = 256

// Send is Sender.Send to the message's own destination, for a client that opens no sender. It is for one goroutine at a time.
func (s *Session) Send(send Send, done Done) {
	to := send.Message.Destination
	sender := s.relayed[to]
	if sender == nil {
		for other, old := range s.relayed {
			if len(s.relayed) < maxRelayed {
				break
			}
			old.Close()
			delete(s.relayed, other)
		}
		if sender = s.LazySender(to); s.relayed == nil {
			s.relayed = map[message.Destination]*Sender{}
		}
		s.relayed[to] = sender
	}
	sender.Send(send, done)
}
