package storage

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// FormatVersion is the newest version of files and snapshot streams, which this release writes.
const FormatVersion = 2

// firstVersion is the format of the first release. Packs, summaries, watermarks and votes have not changed since, and
// are still written with it, so that the first release can read them.
const firstVersion = 1

// MaxEntrySize bounds the Data and Extensions of one log entry together.
const MaxEntrySize = 8 << 20

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(seed uint32, p []byte) uint32 { return crc32.Update(seed, castagnoli, p) }

type fileKind byte

const (
	kindSmall     fileKind = 'F'
	kindSegment   fileKind = 'L'
	kindWatermark fileKind = 'M'
	kindSnapshot  fileKind = 'N'
	kindSummaries fileKind = 'O'
	kindPack      fileKind = 'P'
	kindStream    fileKind = 'W'
)

const (
	magic      = "QUORATE"
	headerSize = 32
)

// header starts every file. Its layout holds for all versions, so that a newer
// version can be told from a damaged version field:
//
//	"QUORATE" | kind u8 | version u32 | id u64 | salt u64 | crc u32
type header struct {
	kind     fileKind
	version  uint32 // zero means FormatVersion
	id, salt uint64
}

func (h header) append(dst []byte) []byte {
	start := len(dst)
	dst = append(append(dst, magic...), byte(h.kind))
	dst = le.AppendUint32(dst, cmp.Or(h.version, FormatVersion))
	dst = le.AppendUint64(le.AppendUint64(dst, h.id), h.salt)
	return le.AppendUint32(dst, checksum(0, dst[start:]))
}

func parseHeader(path string, p []byte, kind fileKind) (header, error) {
	if len(p) < headerSize || string(p[:7]) != magic || checksum(0, p[:28]) != le.Uint32(p[28:]) {
		return header{}, corrupt(path, 0, "bad file header")
	}
	version := le.Uint32(p[8:])
	if version > FormatVersion {
		return header{}, fmt.Errorf("%s was %w: it has format %d, and this one reads up to %d",
			path, ErrNewerFormat, version, FormatVersion)
	}
	if version == 0 || fileKind(p[7]) != kind {
		return header{}, corrupt(path, 0, "wrong kind of file")
	}
	return header{kind: kind, version: version, id: le.Uint64(p[12:]), salt: le.Uint64(p[20:])}, nil
}

// readHeader reads the header of the file that the manifest knows by id.
func readHeader(path string, f io.ReaderAt, kind fileKind, id uint64) (header, error) {
	p, err := readAt(path, f, 0, headerSize)
	if err != nil {
		return header{}, err
	}
	h, err := parseHeader(path, p, kind)
	if err == nil && h.id != id {
		err = corrupt(path, 0, "the file belongs under another name")
	}
	return h, err
}

// readAt reads synced bytes, whose absence is damage.
func readAt(path string, f io.ReaderAt, offset, length int64) ([]byte, error) {
	p := make([]byte, length)
	n, err := f.ReadAt(p, offset)
	switch {
	case n == len(p):
		return p, nil
	case errors.Is(err, io.EOF):
		return nil, corrupt(path, offset+int64(n), "the file ends early")
	}
	return nil, err
}

// After its header, a file is a series of frames:
//
//	crc u32 | payload length u32 | kind u8 | payload
//
// The CRC covers all that follows it. It is seeded with the file's random salt, so the old frames that are left in a
// recycled file are not valid.
type frameKind byte

const (
	framePayload   frameKind = 'P' // the content of a small file
	frameBatch     frameKind = 'A' // starts the entries of one append
	frameEntry     frameKind = 'L' // a log entry
	frameIndex     frameKind = 'I' // the positions of a sealed file's records
	frameMeta      frameKind = 'M' // Raft's description of a snapshot
	frameRefs      frameKind = 'R' // the live ranges of some entries
	frameState     frameKind = 'S' // a piece of the state machine's snapshot
	frameStateEnd  frameKind = 'E'
	frameBody      frameKind = 'B' // the live ranges of one entry, with their bytes
	frameBodiesEnd frameKind = 'Z'
	frameSummary   frameKind = 'O' // the summary of an entry
)

const (
	frameHeaderSize = 9
	// maxFrameSize bounds a streamed payload. The largest is a body frame for an
	// entry in which every second byte is live.
	maxFrameSize = 2 * MaxEntrySize
)

// beginFrame appends a frame header that finishFrame completes.
func beginFrame(dst []byte, kind frameKind) []byte {
	return append(dst, 0, 0, 0, 0, 0, 0, 0, 0, byte(kind))
}

// finishFrame completes a frame whose payload is the rest of frame followed by tail.
func finishFrame(frame []byte, salt uint64, tail []byte) {
	le.PutUint32(frame[4:], uint32(len(frame)-frameHeaderSize+len(tail)))
	le.PutUint32(frame, checksum(checksum(uint32(salt), frame[4:]), tail))
}

// appendFrame appends a whole frame for a file without a salt.
func appendFrame(dst []byte, kind frameKind, payload []byte) []byte {
	start := len(dst)
	dst = append(beginFrame(dst, kind), payload...)
	finishFrame(dst[start:], 0, nil)
	return dst
}

// frame is a verified frame, header included.
type frame []byte

func (f frame) kind() frameKind { return frameKind(f[8]) }
func (f frame) payload() []byte { return f[frameHeaderSize:] }

// frameSize returns the size that a frame header claims.
func frameSize(p []byte) int64 { return frameHeaderSize + int64(le.Uint32(p[4:])) }

// parseFrame verifies the frame at the start of p.
func parseFrame(p []byte, salt uint64) (frame, bool) {
	if len(p) < frameHeaderSize || frameSize(p) > int64(len(p)) {
		return nil, false
	}
	size := frameSize(p)
	return p[:size:size], checksum(uint32(salt), p[4:size]) == le.Uint32(p)
}

// frameReader reads frames in order, and never reads past the one it returns.
type frameReader struct {
	source io.Reader
	path   string
	salt   uint64
	offset int64 // of the next frame
	buffer []byte
}

// next returns a frame that is valid until the next call. A missing or invalid
// frame is ErrCorrupt; any other error comes from the source.
func (r *frameReader) next() (frame, error) {
	r.buffer = r.buffer[:0]
	if err := r.fill(frameHeaderSize); err != nil {
		return nil, err
	}
	size := frameSize(r.buffer)
	if size > maxFrameSize {
		return nil, corrupt(r.path, r.offset, "impossible record length")
	}
	if err := r.fill(int(size) - frameHeaderSize); err != nil {
		return nil, err
	}
	f, ok := parseFrame(r.buffer, r.salt)
	if !ok {
		return nil, corrupt(r.path, r.offset, "checksum mismatch")
	}
	r.offset += size
	return f, nil
}

// skipTo passes over padding, which must be there but may hold anything.
func (r *frameReader) skipTo(offset int64) error {
	r.buffer = r.buffer[:0]
	err := r.fill(int(offset - r.offset))
	r.offset = offset
	return err
}

func (r *frameReader) fill(n int) error {
	start := len(r.buffer)
	r.buffer = slices.Grow(r.buffer, n)[:start+n]
	_, err := io.ReadFull(r.source, r.buffer[start:])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return corrupt(r.path, r.offset, "the data ends early")
	}
	return err
}
