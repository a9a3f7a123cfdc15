package fault

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/storage/vfs/faulty"
)

func ailingDisk(condition faulty.Condition) func(*strike) func() {
	return func(s *strike) func() {
		h := s.victim()
		if condition == faulty.Full && h.Starting() {
			h.Kill() // it would refuse to start; see revive
		}
		h.disk = append(h.disk, condition)
		h.publish()
		return func() {
			at := slices.Index(h.disk, condition)
			h.disk = slices.Delete(h.disk, at, at+1)
			h.publish()
			h.revive()
		}
	}
}

func (s *strike) dropUnsynced(hosts ...*host) {
	total := 0
	for _, h := range hosts {
		lost, err := faulty.CutPowerGarbling(h.control.Journals(), s.random)
		h.must(err)
		total += lost
	}
	s.Text += fmt.Sprintf(", losing %d unsynced bytes", total)
}

func powerCut(s *strike) func() {
	cure := kill(s)
	s.dropUnsynced(s.victim())
	return cure
}

func powerCutAll(s *strike) func() {
	cure := killAll(s)
	s.dropUnsynced(s.order...)
	return cure
}

// flush makes all that a dead node wrote durable.
func (h *host) flush() {
	h.must(os.RemoveAll(h.control.Journals()))
	h.must(os.Mkdir(h.control.Journals(), 0o700))
}

func wipe(s *strike) func() {
	h, cure := s.victim(), kill(s)
	h.flush()
	h.must(os.RemoveAll(h.DataDir))
	return cure
}

// damage flips a bit in one file, cuts it short or deletes it. It spares a node that is
// already down: damage to the log's end, just after a power cut, passes for a torn write.
func damage(s *strike) func() {
	if at := slices.IndexFunc(s.order, func(h *host) bool { return h.Up() }); at > 0 {
		s.order[0], s.order[at] = s.order[at], s.order[0]
	}
	h := s.victim()
	if s.Missed = !h.Up(); s.Missed {
		return func() {}
	}
	cure := kill(s)
	h.flush()
	files, err := filepath.Glob(filepath.Join(h.DataDir, "[mp]*", "*"))
	h.must(err)
	files = append(files, filepath.Join(h.DataDir, "node"))
	path := files[s.random.IntN(len(files))]
	data, err := os.ReadFile(path)
	// Segments end in zeros, and most of a database is unused.
	used := len(strings.TrimRight(string(data), "\x00"))
	if s.Missed = err != nil || used == 0; s.Missed {
		return cure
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
	h.must(err)
	s.Text = h.Name + strings.TrimPrefix(path, h.DataDir) + ": " + s.Text
	return cure
}
