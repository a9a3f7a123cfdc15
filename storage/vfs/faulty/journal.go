package faulty

import (
	"encoding/binary"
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

	"github.com/quoratemq/quorate/storage/vfs"
)

const (
	journalSuffix = ".undo"
	sectorSize    = 512
	// headSize is that of: the file's size u64 | offset u64 | length u64. The replaced bytes follow.
	headSize = 24
)

// journal lists the unsynced changes to one file. It lies beside a hard link to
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
	record := make([]byte, headSize+to-from)
	for i, number := range []int64{size, from, to - from} {
		binary.LittleEndian.PutUint64(record[8*i:], uint64(number))
	}
	if _, err := f.ReadAt(record[headSize:], from); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	_, err = j.Write(record)
	return err
}

type change struct {
	size, offset int64
	replaced     []byte
}

// parseJournal stops at a record that is cut short, whose change was never made.
func parseJournal(data []byte) (changes []change) {
	for len(data) >= headSize {
		number := func(i int) int64 { return int64(binary.LittleEndian.Uint64(data[8*i:])) }
		length := number(2)
		if length < 0 || length > int64(len(data)-headSize) {
			break
		}
		changes = append(changes, change{size: number(0), offset: number(1), replaced: data[headSize:][:length]})
		data = data[headSize+length:]
	}
	return changes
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
		ranges = append(ranges, vfs.Change{Size: c.size, From: c.offset, To: c.offset + int64(len(c.replaced))})
		for len(c.replaced) > 0 {
			n := min(len(c.replaced), sectorSize-int(c.offset%sectorSize))
			if torn == nil || torn.IntN(2) == 0 {
				lost, err = lost+n, errors.Join(err, f.Write(c.offset, c.replaced[:n]))
			}
			c.offset, c.replaced = c.offset+int64(n), c.replaced[n:]
		}
	}
	if torn == nil && len(changes) > 0 {
		err = errors.Join(err, f.Truncate(changes[0].size))
	}
	size, sizeErr := f.Size()
	for offset, block := range vfs.Garble(garbling, ranges, size) {
		err = errors.Join(err, f.Write(offset, block))
	}
	return lost, errors.Join(err, sizeErr)
}
