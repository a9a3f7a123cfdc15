package faulty

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/fxamacker/cbor/v2"

	"github.com/quoratemq/quorate/storage/vfs"
)

const (
	journalSuffix = ".undo"
	sectorSize    = 512
)

// journal lists the unsynced changes to one file, in CBOR. It lies beside a hard link to
// that file, which follows renames and keeps the inode's number from being reused.
type journal struct{ *os.File }

func openJournal(dir, path string, flags int) (journal, error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return journal{}, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	link := filepath.Join(dir, strconv.FormatUint(stat.Ino, 10))
	if err := os.Link(path, link); err != nil && !errors.Is(err, fs.ErrExist) {
		return journal{}, err
	}
	f, err := os.OpenFile(link+journalSuffix, os.O_WRONLY|os.O_CREATE|os.O_APPEND|flags, 0o600)
	return journal{f}, err
}

// note records a range that is about to change. Bytes past the file's end count as zeros.
func (j journal) note(f vfs.File, from, to int64) error {
	size, err := f.Size()
	if err != nil {
		return err
	}
	c := change{Change: vfs.Change{Size: size, From: from, To: to}, Replaced: make([]byte, to-from)}
	if _, err := f.ReadAt(c.Replaced, from); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return cbor.NewEncoder(j).Encode(c)
}

type change struct {
	vfs.Change
	Replaced []byte
}

// parseJournal stops at a record that is cut short, whose change was never made.
func parseJournal(data []byte) (changes []change) {
	for {
		var c change
		var err error
		if data, err = cbor.UnmarshalFirst(data, &c); err != nil {
			return changes
		}
		changes = append(changes, c)
	}
}

// CutPower does to the files of a process that has ended what a power cut at that moment could have done. Each
// file loses all that was not synced, or sectors of it that random picks; if random is nil, always all. Unless it
// is nil, garbling picks blocks that were being written, and destroys them with the synced bytes in them.
// CutPower returns the bytes taken back.
func CutPower(journals string, random, garbling *rand.Rand) (lost int, _ error) {
	entries, err := os.ReadDir(journals)
	if err != nil {
		return 0, err
	}
	for _, entry := range entries {
		link, isJournal := strings.CutSuffix(filepath.Join(journals, entry.Name()), journalSuffix)
		if !isJournal {
			continue
		}
		data, err := os.ReadFile(link + journalSuffix)
		if err != nil {
			return lost, err
		}
		if len(data) == 0 {
			continue
		}
		torn := random
		if random != nil && random.IntN(3) > 0 {
			torn = nil
		}
		n, err := undo(link, parseJournal(data), torn, garbling)
		if lost += n; err != nil {
			return lost, err
		}
		if err := os.Truncate(link+journalSuffix, 0); err != nil {
			return lost, err
		}
	}
	return lost, nil
}

// undo takes changes back, newest first: wholly, or as far as torn picks their sectors. Then it garbles blocks.
func undo(path string, changes []change, torn, garbling *rand.Rand) (lost int, err error) {
	f, err := vfs.OS.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	var ranges []vfs.Change
	for _, c := range slices.Backward(changes) {
		ranges = append(ranges, c.Change)
		for len(c.Replaced) > 0 {
			n := min(len(c.Replaced), sectorSize-int(c.From%sectorSize))
			if torn == nil || torn.IntN(2) == 0 {
				lost, err = lost+n, errors.Join(err, f.Write(c.From, c.Replaced[:n]))
			}
			c.From, c.Replaced = c.From+int64(n), c.Replaced[n:]
		}
	}
	if torn == nil && len(changes) > 0 {
		err = errors.Join(err, f.Truncate(changes[0].Size))
	}
	size, sizeErr := f.Size()
	for offset, block := range vfs.Garble(garbling, ranges, size) {
		err = errors.Join(err, f.Write(offset, block))
	}
	return lost, errors.Join(err, sizeErr)
}
