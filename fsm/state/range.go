package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

// Range is the numbers from First to Last, both included.
type Range struct{ First, Last uint64 }

func (g Range) append(dst []byte) []byte {
	return codec.AppendUint(codec.AppendUint(dst, g.First), g.Last-g.First)
}

func (g *Range) code(f *codec.Coder) { f.Fields(codec.Value(g, Range.append, readRange)) }

func readRange(r *codec.Reader) Range {
	first := r.Uint()
	g := Range{First: first, Last: first + r.Uint()}
	if g.Last < g.First {
		r.Fail("range overflows")
	}
	return g
}

// Extend adds n to a list of ranges, merging it into the last where it can.
func Extend(ranges []Range, n uint64) []Range {
	return extendBy(ranges, Range{First: n, Last: n})
}

func extendBy(ranges []Range, g Range) []Range {
	if last := len(ranges) - 1; last >= 0 && g.First > 0 && ranges[last].Last == g.First-1 {
		ranges[last].Last = g.Last
		return ranges
	}
	return append(ranges, g)
}

func covers(ranges []Range, n uint64) bool {
	return slices.ContainsFunc(ranges, func(g Range) bool { return g.First <= n && n <= g.Last })
}
