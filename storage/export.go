package storage

import (
	"fmt"
	"io"
	"slices"
)

// WriteSnapshotWithBodies is WriteSnapshot for a store that lacks the bodies: the
// sink takes the stream as one from a leader. It sorts live in place, and calls read for each.
func WriteSnapshotWithBodies(sink io.Writer, live []Ref, state func(io.Writer) error, read func(Ref) ([]byte, error)) error {
	live = slices.DeleteFunc(live, func(r Ref) bool { return r.Length == 0 })
	slices.SortFunc(live, compareRefs)
	if err := WriteSnapshot(sink, live, state); err != nil {
		return err
	}
	var frame []byte
	unread := live
	for e := range groupRefs(live) {
		frame = e.append(beginFrame(frame[:0], frameBody))
		start := len(frame)
		frame = append(frame, make([]byte, e.liveBytes())...)
		for ; len(unread) > 0 && unread[0].Index <= e.index; unread = unread[1:] {
			ref := unread[0]
			body, err := read(ref)
			if err != nil {
				return err
			}
			if len(body) != int(ref.Length) {
				return fmt.Errorf("got %d bytes for ref %+v", len(body), ref)
			}
			at, _ := e.locate(ref)
			copy(frame[start+int(at):], body)
		}
		finishFrame(frame, 0, nil)
		if _, err := sink.Write(frame); err != nil {
			return err
		}
	}
	_, err := sink.Write(appendFrame(nil, frameBodiesEnd, nil))
	return err
}
