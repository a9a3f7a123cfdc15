package vfs

import (
	"encoding/binary"
	"iter"
	"math/rand/v2"
	"slices"
)

// Change is an unsynced write to the range from From to To, in a file that had
// Size bytes. An empty range means setting the file's size to From.
type Change struct{ Size, From, To int64 }

// blocks returns the offsets of the blocks that the disk writes for c. Besides
// the range, that is a partial last block when the size changes, since the
// file system fills the rest of it with zeros.
func (c Change) blocks() (offsets []int64) {
	if end := min(c.Size, c.From); end%Block != 0 && (c.To > c.Size || c.From == c.To && c.From != c.Size) {
		offsets = append(offsets, end-end%Block)
	}
	for offset := c.From - c.From%Block; c.From < c.To && offset < c.To; offset += Block {
		offsets = append(offsets, offset)
	}
	return offsets
}

// Garble simulates a power cut during some changes to a file that ends up with size bytes.
// It picks none, some or all of the blocks being written, and yields each one's offset and
// what is left in it: noise or zeros. A nil source picks none.
func Garble(random *rand.Rand, changes []Change, size int64) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		if random == nil {
			return
		}
		var offsets []int64
		for _, c := range changes {
			offsets = append(offsets, c.blocks()...)
		}
		slices.Sort(offsets)
		share := []float64{0, 0.3, 1}[random.IntN(3)]
		for _, offset := range slices.Compact(offsets) {
			if offset >= size || random.Float64() >= share {
				continue
			}
			block := make([]byte, min(Block, size-offset))
			if random.IntN(4) > 0 {
				var seed [32]byte
				binary.LittleEndian.PutUint64(seed[:], random.Uint64())
				_, _ = rand.NewChaCha8(seed).Read(block) // never fails
			}
			if !yield(offset, block) {
				return
			}
		}
	}
}
