package vfs

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func createOS(t *testing.T) (File, string) {
	path := filepath.Join(t.TempDir(), "log")
	f, err := OS.Create(path)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f, path
}

func toBlock(end int) int { return (Block - end%Block) % Block }

func TestAppendsMixedWithOtherChangesMatchAModel(t *testing.T) {
	largest := Block << (len(alignedBuffers) - 1)
	noise := make([]byte, 2*largest)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		some := func(most int) []byte {
			size := []int{0, 1, Block - 1, Block, random.IntN(most), random.IntN(most)}[random.IntN(6)]
			return noise[random.IntN(len(noise)-size):][:size]
		}
		f, path := createOS(t)
		var model []byte
		end := 0
		for step := range 120 {
			switch at := random.IntN(end + 1); random.IntN(12) {
			case 0:
				end = max(at, end-100)
				must(t, f.Truncate(int64(end)))
				model = write{offset: int64(end), truncate: true}.apply(model)
			case 1:
				at = max(at, end-100)
				must(t, f.Write(int64(at), []byte("patch")))
				model = write{offset: int64(at), data: []byte("patch")}.apply(model)
			case 2:
				end = max(at, end-2*Block)
			default:
				if step == 60 || random.IntN(4) > 0 {
					end += toBlock(end)
				}
				parts := [][]byte{some(100), some(3 * Block), some(100)}
				if step == 60 {
					// The first piece ends before, at or after the end of the parts.
					parts = [][]byte{noise[:largest-end%Block+int(seed%3)-1], nil}
				}
				data := bytes.Join(parts, nil)
				padding := toBlock(end+len(data)) + []int{0, 0, 0, 2 * Block, 70 * Block, 7}[random.IntN(6)]
				must(t, f.Append(int64(end), padding, parts...))
				model = write{offset: int64(end), data: append(data, make([]byte, padding)...)}.apply(model)
				end += len(data)
			}
			from := max(end-4*Block, 0)
			got := make([]byte, min(len(model)-from, 8*Block))
			if _, err := f.ReadAt(got, int64(from)); err != nil && !errors.Is(err, io.EOF) || !bytes.HasPrefix(model[from:], got) {
				t.Fatalf("seed %d, step %d: the end differs from the model (%v)", seed, step, err)
			}
		}
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, model) {
			t.Fatalf("seed %d: the file differs from the model (%v)", seed, err)
		}
	}
}

func TestReadersBesideAppendsSeeAllThatWasWritten(t *testing.T) {
	const size, count = 700, 1500
	f, _ := createOS(t)
	must(t, f.Append(0, count*Block))
	record := func(i int64) []byte { return bytes.Repeat([]byte{byte(i%255 + 1)}, size) }
	var written atomic.Int64
	var readers sync.WaitGroup
	stop := make(chan struct{})
	defer readers.Wait()
	defer close(stop)
	wrote := make(chan struct{}, 2)
	for range cap(wrote) {
		readers.Go(func() {
			for got := make([]byte, size); ; {
				select {
				case <-stop:
					return
				case <-wrote:
				}
				// Each read may read ahead into the block that the next append replaces.
				for range 20 {
					last := written.Load() - 1
					if _, err := f.ReadAt(got, last*Block); err != nil || !bytes.Equal(got, record(last)) {
						t.Errorf("record %d reads as %v… (%v)", last, got[size-4:], err)
						return
					}
				}
			}
		})
	}
	for i := range int64(count) {
		must(t, f.Append(i*Block, Block-size, record(i)))
		written.Add(1)
		for len(wrote) < cap(wrote) {
			wrote <- struct{}{}
		}
	}
}

func TestAppendFollowsTheFileAndNotItsName(t *testing.T) {
	f, path := createOS(t)
	must(t, os.Rename(path, path+".moved"), os.WriteFile(path, []byte("other"), 0o600))
	must(t, f.Append(0, Block-4, []byte("mine")))
	if moved, other := content(t, OS, path+".moved"), content(t, OS, path); !bytes.HasPrefix(moved, []byte("mine")) || string(other) != "other" {
		t.Errorf("the file starts with %.8q, and its successor with %.8q", moved, other)
	}
}

func TestClosedFileTakesNoAppend(t *testing.T) {
	f, _ := createOS(t)
	must(t, f.Append(0, Block-1, []byte("a")), f.Close())
	if f.Append(Block, Block-1, []byte("b")) == nil {
		t.Error("a closed file was written")
	}
}
