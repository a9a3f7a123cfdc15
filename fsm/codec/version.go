package codec

import (
	"fmt"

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
	// Append appends nothing if there is nothing to keep.
	Append func(dst []byte, from T) []byte
	Read   func(r *Reader, into T)
}

// AppendSections appends each section that is not empty, after its tag and
// length, and then the tag zero. The sections must be in order of their tags.
func AppendSections[T any](dst []byte, sections []Section[T], from T) []byte {
	for _, s := range sections {
		if data := s.Append(nil, from); len(data) > 0 {
			dst = AppendBytes(AppendUint(dst, s.Tag), data)
		}
	}
	return AppendUint(dst, 0)
}

// ReadSections reads what AppendSections wrote. It fails r at a tag that it does
// not know, since skipping that section would lose state.
func ReadSections[T any](r *Reader, sections []Section[T], into T) {
	for tag := r.Uint(); tag != 0; tag = r.Uint() {
		for len(sections) > 0 && sections[0].Tag < tag {
			sections = sections[1:]
		}
		if len(sections) == 0 || sections[0].Tag != tag {
			r.Fail(fmt.Sprintf("unknown or repeated section %d", tag))
			return
		}
		section := Reader{data: r.Bytes(), version: r.version}
		sections[0].Read(&section, into)
		if err := section.Finish(); err != nil {
			r.Fail(fmt.Sprintf("section %d: %v", tag, err))
		}
		sections = sections[1:]
	}
}
