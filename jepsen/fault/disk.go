package fault

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/storage/vfs/faulty"
)

func diskFault(condition faulty.Condition) func(*injection) func() {
	return func(s *injection) func() {
		h := s.victim()
		if condition == faulty.Full && h.Starting() {
			h.Kill() // it would refuse to start; see restartIfDue
		}
		h.disk = append(h.disk, condition)
		h.publish()
		return func() {
			at := slices.Index(h.disk, condition)
			h.disk = slices.Delete(h.disk, at, at+1)
			h.publish()
			h.restartIfDue()
		}
	}
}

func (s *injection) dropUnsynced(hosts ...*host) {
	total := 0
	for _, h := range hosts {
		lost, err := faulty.CutPower(h.control.Journals(), s.random, s.random)
		harness.Check(h.t, err)
		total += lost
	}
	s.Text += fmt.Sprintf(", losing %d unsynced bytes", total)
}

func powerCut(s *injection) func() {
	undo := kill(s)
	s.dropUnsynced(s.victim())
	return undo
}

func powerCutAll(s *injection) func() {
	undo := killAll(s)
	s.dropUnsynced(s.order...)
	return undo
}

// flush makes all that a dead node wrote durable.
func (h *host) flush() {
	harness.Check(h.t, os.RemoveAll(h.control.Journals()))
	harness.Check(h.t, os.Mkdir(h.control.Journals(), 0o700))
}

func wipe(s *injection) func() {
	h, undo := s.victim(), kill(s)
	h.flush()
	harness.Check(h.t, os.RemoveAll(h.DataDir))
	return undo
}

// damage flips a bit in one file, truncates it or deletes it. It skips a node that is already down, because just after
// a power cut, damage to the end of the log looks like a torn write.
func damage(s *injection) func() {
	if at := slices.IndexFunc(s.order, func(h *host) bool { return h.Up() }); at > 0 {
		s.order[0], s.order[at] = s.order[at], s.order[0]
	}
	h := s.victim()
	if s.Missed = !h.Up(); s.Missed {
		return func() {}
	}
	undo := kill(s)
	h.flush()
	files, err := filepath.Glob(filepath.Join(h.DataDir, "[mp]*", "*"))
	harness.Check(h.t, err)
	files = append(files, filepath.Join(h.DataDir, "node"))
	path := files[s.random.IntN(len(files))]
	data, err := os.ReadFile(path)
	// Segments end in zeros, and most of a database is unused.
	used := len(strings.TrimRight(string(data), "\x00"))
	if s.Missed = err != nil || used == 0; s.Missed {
		return undo
	}
	switch at := s.random.IntN(used); s.random.IntN(4) {
	case 0:
		s.Text, err = "deleted", os.Remove(path)
	case 1:
		s.Text, err = fmt.Sprintf("cut to %d bytes", at), os.Truncate(path, int64(at))
	default:
		for data[at] == 0 { // a flip in padding would test nothing
			at++
		}
		data[at] ^= 1 << s.random.IntN(8)
		s.Text, err = fmt.Sprintf("a bit flipped in byte %d", at), os.WriteFile(path, data, 0o600)
	}
	harness.Check(h.t, err)
	s.Text = h.Name + strings.TrimPrefix(path, h.DataDir) + ": " + s.Text
	return undo
}
