package backup

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

// refusal returns why both readers refuse data.
func refusal(t *testing.T, data []byte) error {
	t.Helper()
	_, scanned := Scan(bytes.NewReader(data), nil)
	_, checked := Check(t.Context(), bytes.NewReader(data), nil)
	if scanned == nil || checked == nil {
		t.Fatalf("Scan gave %v and Check %v", scanned, checked)
	}
	return checked
}

func TestEveryTruncationAndFlippedBitIsRefused(t *testing.T) {
	good := smallBackup(t)
	for i := range good {
		if err := refusal(t, good[:i]); i > 0 && !errors.Is(err, ErrTruncated) {
			t.Fatalf("cut at %d: %v", i, err)
		}
		for bit := range 8 {
			bad := bytes.Clone(good)
			bad[i] ^= 1 << bit
			// A length that has grown reads past the end.
			if err := refusal(t, bad); !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNotBackup) && !errors.Is(err, ErrTruncated) {
				t.Fatalf("bit %d of byte %d: %v", bit, i, err)
			}
		}
	}
}

func framesOf(t *testing.T, data []byte) (frames [][]byte) {
	for r := (frameReader{in: bytes.NewReader(data[headerSize:])}); int(r.offset) < len(data)-headerSize; {
		_, _, err := r.next()
		must(t, err)
		frames = append(frames, bytes.Clone(r.frame))
	}
	return frames
}

func TestSoundFramesInAnotherOrderAreRefused(t *testing.T) {
	frames := framesOf(t, smallBackup(t))
	join := func(frames [][]byte) []byte { return append(header(uint32(format.Latest)), bytes.Join(frames, nil)...) }
	for i := range frames {
		_ = refusal(t, join(slices.Delete(slices.Clone(frames), i, i+1)))
		_ = refusal(t, join(slices.Insert(slices.Clone(frames), i, frames[i])))
		for j := range i {
			if swapped := slices.Clone(frames); !bytes.Equal(frames[i], frames[j]) {
				swapped[i], swapped[j] = swapped[j], swapped[i]
				_ = refusal(t, join(swapped))
			}
		}
	}
}

func TestBackupHandledAsTextIsRefusedAsSuch(t *testing.T) {
	good := string(smallBackup(t))
	var wide, recoded strings.Builder
	for _, b := range []byte(good) {
		wide.Write([]byte{b, 0})
		recoded.WriteRune(rune(b))
	}
	for name, c := range map[string]struct{ data, want string }{
		"CRLF":            {strings.ReplaceAll(good, "\n", "\r\n"), "binary mode"},
		"LF":              {strings.ReplaceAll(good, "\r\n", "\n"), "binary mode"},
		"CR":              {strings.ReplaceAll(good, "\n", "\r"), "binary mode"},
		"byte order mark": {"\xef\xbb\xbf" + good, "binary mode"},
		"UTF-16":          {"\xff\xfe" + wide.String(), "binary mode"},
		"blank line":      {"\n" + good, "binary mode"},
		"UTF-8":           {recoded.String(), "damaged"},
		"final newline":   {good + "\r\n", "something follows its end"},
		"twice":           {good + good, "something follows its end"},
		"greeting":        {"Welcome to this host. Last login: yesterday\n" + good, "does not begin as one"},
	} {
		if err := refusal(t, []byte(c.data)); !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestNewerVersionIsNotTakenForDamage(t *testing.T) {
	if err := refusal(t, header(uint32(format.Latest)+1)); !errors.Is(err, ErrNewer) {
		t.Error(err)
	}
}

// sectionsOf returns what follows the contents.
func sectionsOf(t testing.TB, data []byte) (contents Contents, sections [][]byte) {
	r, err := newReader(bytes.NewReader(data))
	must(t, err)
	for range 1 + 2*len(r.contents.Partitions) {
		s, err := r.section().all(maxMetadataSize)
		must(t, err)
		sections = append(sections, s)
	}
	return r.contents, sections
}

func sealed(t testing.TB, contents Contents, sections ...[]byte) io.Reader {
	var out bytes.Buffer
	w, err := newWriter(&out, format.Latest, &contents)
	must(t, err)
	for _, s := range sections {
		must(t, w.sectionOf(s))
	}
	must(t, w.seal())
	return &out
}

func TestSealedBackupThatLacksABodyIsRefused(t *testing.T) {
	contents, sections := sectionsOf(t, smallBackup(t))
	sections[len(sections)-1] = nil
	if _, err := Check(t.Context(), sealed(t, contents, sections...), nil); err == nil || !strings.Contains(err.Error(), "partition 2") {
		t.Error(err)
	}
}

func FuzzStream(f *testing.F) {
	f.Add(smallBackup(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		_, scanned := Scan(bytes.NewReader(data), nil)
		if _, err := Check(t.Context(), bytes.NewReader(data), nil); err == nil && scanned != nil {
			t.Errorf("Check passes what Scan refuses: %v", scanned)
		}
	})
}

// FuzzSections gets past the checksums, to what is decoded behind them.
func FuzzSections(f *testing.F) {
	contents, s := sectionsOf(f, smallBackup(f))
	f.Add(s[0], s[1], s[2], s[3], s[4])
	f.Fuzz(func(t *testing.T, metadata, state1, state2, bodies1, bodies2 []byte) {
		allocation.Bound(t, 8*allocation.Usual)
		im, _, err := Open(sealed(t, contents, metadata, state1, state2, bodies1, bodies2))
		if err != nil {
			return
		}
		im.Metadata.ForceNewCluster("new", "node", false)
		_ = im.Unpack(t.Context(), func(_ uint32, _ uint64, persist Persist) error { return persist(io.Discard, nil) }, nil)
	})
}
