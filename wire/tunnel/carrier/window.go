package carrier

import (
	"slices"
	"time"
)

const (
	// fullWindow is as many frames as the Java client holds.
	fullWindow = 64
	// firstWindow is the window until the reader has taken trustedAfter bytes. A broker reads less
	// than that from a client that has not logged in, so such a client can make it hold only a few frames.
	firstWindow  = 4
	trustedAfter = 32 << 10

	minResendAfter = 2 * time.Second
	maxResendAfter = 30 * time.Second
)

// receiver puts numbered frames in order.
type receiver struct {
	slots  [fullWindow]*Frame // by sequence
	first  uint32             // the sequence that is read next
	next   uint32             // the first that has not arrived
	offset int                // of the next byte to read, in the frame first
	taken  int                // bytes read, counted up to trustedAfter
	ackDue bool               // an Ack must be sent
	closed bool               // a Close has arrived in order
	// offered is the sequence at which the window of the last Ack ended.
	offered uint32
	// grow, if set, must agree before the window opens fully.
	grow func(size int) bool
}

func (r *receiver) capacity() uint32 {
	if r.taken < trustedAfter {
		return firstWindow
	}
	return fullWindow
}

// accept drops a frame that is old or beyond the window. The Ack tells the peer so.
func (r *receiver) accept(f Frame) {
	r.ackDue = true
	if r.closed || f.Sequence-r.first >= r.capacity() || r.slots[f.Sequence%fullWindow] != nil {
		return
	}
	r.slots[f.Sequence%fullWindow] = &f
	for !r.closed && r.next-r.first < fullWindow && r.slots[r.next%fullWindow] != nil {
		r.closed = r.slots[r.next%fullWindow].Kind == Close
		r.next++
	}
}

func (r *receiver) read(p []byte) (n int) {
	for r.first != r.next && n < len(p) {
		if f := r.slots[r.first%fullWindow]; f.Kind == Data {
			copied := copy(p[n:], f.Body[r.offset:])
			if n, r.offset = n+copied, r.offset+copied; r.offset < len(f.Body) {
				break
			}
		}
		r.slots[r.first%fullWindow], r.offset = nil, 0
		r.first++
	}
	if r.taken < trustedAfter && (r.taken+n < trustedAfter || r.grow == nil || r.grow((fullWindow-firstWindow)*MaxData)) {
		r.taken = min(r.taken+n, trustedAfter)
	}
	if gained := r.first + r.capacity() - r.offered; gained >= r.capacity()/2 {
		r.ackDue = true
	}
	return n
}

func (r *receiver) ack() Frame {
	r.ackDue, r.offered = false, r.first+r.capacity()
	return Frame{Kind: Ack, Sequence: r.next - 1, Window: uint16(r.offered - r.next)}
}

// sender keeps numbered frames until they are acknowledged.
type sender struct {
	queue    []Frame
	first    uint32 // the sequence of queue[0]
	sent     int    // how many have been sent since the last time-out
	everSent int    // how many have been sent at any time; data must not be added to those
	window   int
	// grow, if set, must agree before the queue passes firstWindow.
	grow func(size int) bool

	resendAfter time.Duration
	resendAt    time.Time // zero while no timer runs
}

func (s *sender) add(kind Kind, body []byte) {
	s.queue = append(s.queue, Frame{Kind: kind, Sequence: s.first + uint32(len(s.queue)), Body: body})
}

// write queues as much of p as fits in the queue.
func (s *sender) write(p []byte) (n int) {
	for n < len(p) {
		last := len(s.queue) - 1
		if last < s.everSent || s.queue[last].Kind != Data || len(s.queue[last].Body) == MaxData {
			if s.grow != nil && len(s.queue) >= firstWindow {
				if !s.grow((fullWindow - firstWindow) * MaxData) {
					break
				}
				s.grow = nil
			}
			if len(s.queue) >= fullWindow {
				break
			}
			s.add(Data, nil)
			last++
		}
		body := &s.queue[last].Body
		part := p[n:min(len(p), n+MaxData-len(*body))]
		*body, n = append(*body, part...), n+len(part)
	}
	return n
}

func (s *sender) acknowledge(ack Frame) {
	count := ack.Sequence + 1 - s.first
	if count > uint32(s.everSent) {
		return // the Ack is out of date, or covers frames that were never sent
	}
	n := int(count)
	s.queue = slices.Delete(s.queue, 0, n)
	s.first, s.everSent, s.window = s.first+count, s.everSent-n, int(ack.Window)
	// What was sent beyond the window was dropped.
	s.sent = min(max(s.sent-n, 0), s.window)
	if n > 0 {
		s.resendAfter, s.resendAt = 0, time.Time{}
	}
}

// take appends up to limit frames that are due.
func (s *sender) take(frames []Frame, limit int, now time.Time) []Frame {
	if len(s.queue) == 0 {
		return frames
	}
	window := s.window
	if !now.Before(s.resendAt) {
		if !s.resendAt.IsZero() {
			// One frame is sent even if the window is zero, in case the Ack that opened it was lost.
			s.sent, window = 0, max(window, 1)
		}
		s.resendAfter = min(max(2*s.resendAfter, minResendAfter), maxResendAfter)
		s.resendAt = now.Add(s.resendAfter)
	}
	if end := min(len(s.queue), window, s.sent+limit); end > s.sent {
		frames = append(frames, s.queue[s.sent:end]...)
		s.sent, s.everSent = end, max(s.everSent, end)
	}
	return frames
}
