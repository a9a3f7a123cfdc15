// Package hexfixture reads the files of hexadecimal lines that pin a stored format.
package hexfixture

import (
	"encoding/hex"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/format"
)

var rewrite = flag.Bool("rewrite-formats", false, "rewrite the latest testdata/*.hex; only while that version is not released")

// Lines returns the lines of testdata/NAME-vN.hex. With -rewrite-formats, it first writes fresh to the latest version's file.
func Lines(t testing.TB, name string, version format.Version, fresh [][]byte) (lines [][]byte) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	path := fmt.Sprintf("testdata/%s-v%d.hex", name, version)
	if *rewrite && version == format.Latest {
		var text []byte
		for _, line := range fresh {
			text = append(hex.AppendEncode(text, line), '\n')
		}
		check(os.WriteFile(path, text, 0o644))
	}
	text, err := os.ReadFile(path)
	check(err)
	for word := range strings.FieldsSeq(string(text)) {
		line, err := hex.DecodeString(word)
		check(err)
		lines = append(lines, line)
	}
	return lines
}
