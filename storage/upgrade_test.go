package storage

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/storage/vfs"
)

var writeFixture = flag.Bool("write-fixture", false, "create testdata/vN for the current format, which must not exist")

func copyFixture(t *testing.T, version int) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/v", version))))
	return dir
}

func TestEveryFormatStaysReadable(t *testing.T) {
	if *writeFixture {
		must(t, PublishDir(vfs.OS, fmt.Sprint("testdata/v", FormatVersion), func(dir string) error {
			buildMetadataSample(t, filepath.Join(dir, "metadata"))
			stream := leaderSnapshot(t, 20, 1, sampleRefs...)
			return errors.Join(
				buildSample(t, vfs.OS, filepath.Join(dir, "replica")).Close(),
				WriteFile(vfs.OS, filepath.Join(dir, "stream"), stream))
		}))
	}
	for version := firstVersion; version <= FormatVersion; version++ {
		dir := copyFixture(t, version)
		must(t, openMetadataSample(t, filepath.Join(dir, "metadata")))
		replica := filepath.Join(dir, "replica")
		r, err := OpenReplica(replica, Options{})
		must(t, err)
		must(t, errors.Join(readSample(t, r), r.Log.StoreLog(sampleEntry(30)), r.Close()))

		in, err := Inspect(t.Context(), replica)
		must(t, err)
		if in.Close(); len(in.Damage) > 0 {
			t.Errorf("format %d, after an append: %+v", version, in.Damage)
		}
		r, err = OpenReplica(replica, Options{})
		must(t, err)
		wantBody(t, r, Ref{30, 0, 100}, 2)
		must(t, errors.Join(scrub(r), r.Log.DeleteRange(30, 30), readSample(t, r), r.Close()))

		stream, err := ReadFile(vfs.OS, filepath.Join(dir, "stream"))
		must(t, err)
		follower := openSmall(t, vfs.NewMem())
		install(t, follower.Snapshots, 20, 1, stream)
		wantBody(t, follower, sampleRefs[1], 1)

		_, err = OpenReplica(filepath.Join(dir, "metadata"), Options{})
		if err == nil || !strings.Contains(err.Error(), "another kind") {
			t.Errorf("opening the metadata group as a replica gave %v", err)
		}
	}
}

// newestVersion returns the highest version among the headers of a directory's files. A release refuses all above its own.
func newestVersion(t *testing.T, dir string) (newest uint32) {
	for _, content := range readDir(t, vfs.OS, dir) {
		if bytes.HasPrefix(content, []byte(magic)) {
			newest = max(newest, le.Uint32(content[8:]))
		}
	}
	return newest
}

func TestFormat1IsUpgradedByTheFirstEntryOrSnapshot(t *testing.T) {
	for name, write := range map[string]func(*testing.T, group, uint64){
		"entry":    func(t *testing.T, g group, last uint64) { fill(t, g.log, last+1, last+1, 2, 10) },
		"snapshot": func(t *testing.T, g group, last uint64) { takeSnapshot(t, g.snapshots, last, 2, "state") },
	} {
		for _, kind := range []string{"replica", "metadata"} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				dir, markers := filepath.Join(copyFixture(t, 1), kind), t.TempDir()
				o := Options{FormatMarker: filepath.Join(markers, "marker")}
				var g group
				var stable *Stable
				if kind == "replica" {
					r, err := OpenReplica(dir, o)
					must(t, err)
					g, stable = group{r.Log, r.Snapshots, r.Close}, r.Stable
					must(t, errors.Join(r.Log.DeleteRange(1, 20), r.Reclaim()))
				} else {
					m, err := OpenMetadata(dir, o)
					must(t, err)
					g, stable = group{m.Log, m.Snapshots, m.Close}, m.Stable
				}
				defer func() { must(t, g.close()) }()
				must(t, stable.SetUint64([]byte("CurrentTerm"), 3))
				if own, marked := newestVersion(t, dir), newestVersion(t, markers); own != 1 || marked != 0 {
					t.Errorf("opening and voting left format %d, and the marker has %d", own, marked)
				}
				last, _ := g.log.LastIndex()
				write(t, g, last)
				if own, marked := versionOf(vfs.OS, filepath.Join(dir, manifestName)), newestVersion(t, markers); own != FormatVersion || marked != own {
					t.Errorf("the manifest has format %d, and the marker %d", own, marked)
				}
			})
		}
	}
}

func TestSmallFileKeepsItsVersion(t *testing.T) {
	dir := copyFixture(t, 1)
	for name, want := range map[string]uint32{"stream": 1, "new": FormatVersion} {
		path := filepath.Join(dir, name)
		if must(t, WriteFile(vfs.OS, path, nil)); versionOf(vfs.OS, path) != want {
			t.Errorf("%s has format %d, want %d", name, versionOf(vfs.OS, path), want)
		}
	}
}

// A killed node of the first release leaves a tail behind its last append, which is never cut.
func TestTailOfFormat1StaysOutOfTheLog(t *testing.T) {
	disk, path := format1InMemory(t), filepath.Join(testDir, fileName(kindSegment, 10))
	overwrite(t, disk, path, append(readDir(t, disk, testDir)[path], "a torn append"...))
	for last := uint64(30); last <= 31; last++ {
		r := openSmall(t, disk)
		must(t, errors.Join(r.Log.StoreLog(sampleEntry(last)), r.Close(), holdsSamples(disk, 19, last)))
	}
	content := readDir(t, disk, testDir)[path]
	for _, damaged := range [][]byte{flipped(content, len(content)-20), content[:len(content)/2]} {
		overwrite(t, disk, path, damaged)
		wantError(t, holdsSamples(disk, 19, 31), ErrCorrupt)
	}
}
