package codec

import (
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/format"
)

// Version returns the version that the input is read as. A new Reader has format.Latest.
func (r *Reader) Version() format.Version { return r.version }

// SetVersion is for input whose version is stated outside it.
func (r *Reader) SetVersion(v format.Version) { r.version = v }

// ReadVersion reads a version byte, and reads the rest of the input as that version.
func (r *Reader) ReadVersion() format.Version {
	v := format.Version(r.Byte())
	if v < format.V1 || v > format.Latest {
		r.Fail(fmt.Sprintf("it has version %d, and this release reads %d to %d", v, format.V1, format.Latest))
	} else {
		r.version = v
	}
	return v
}

// Require fails unless the input has at least version v. A decoder calls it for
// each kind or field that v added, so that a leader cannot propose one too early.
func (r *Reader) Require(v format.Version) {
	if r.version < v {
		r.Fail(fmt.Sprintf("it needs version %d and has version %d", v, r.version))
	}
}

// Section is an optional part of an encoding of a T. A feature that needs new
// state adds one. It is left out while it is empty, so older releases can read
// the encoding until the feature is used.
type Section[T any] struct {
	// Tag is stored. It is above zero, and is never used again for something else.
	Tag uint64
	// Used reports whether there is anything to keep.
	Used func(T) bool
	Code func(T, *Coder)
}

// Sections codes each section that is used, after its tag and length, and then the tag zero. The sections must be in
// order of their tags. Reading fails at an unknown tag, since skipping that section would lose state.
func Sections[T any](sections []Section[T], of T) func(*Coder) {
	return func(f *Coder) {
		if f.Reading() {
			readSections(f.In, sections, of)
			return
		}
		for _, s := range sections {
			if data := new(Coder); s.Used(of) {
				s.Code(of, data)
				f.Out = AppendBytes(AppendUint(f.Out, s.Tag), data.Out)
			}
		}
		f.Out = AppendUint(f.Out, 0)
	}
}

func readSections[T any](r *Reader, sections []Section[T], into T) {
	for tag := r.Uint(); tag != 0; tag = r.Uint() {
		i := slices.IndexFunc(sections, func(s Section[T]) bool { return s.Tag == tag })
		if i < 0 {
			r.Fail(fmt.Sprintf("unknown or repeated section %d", tag))
			return
		}
		section := &Reader{data: r.Bytes(), version: r.version}
		sections[i].Code(into, &Coder{In: section})
		if err := section.Finish(); err != nil {
			r.Fail(fmt.Sprintf("section %d: %v", tag, err))
		}
		sections = sections[i+1:]
	}
}
