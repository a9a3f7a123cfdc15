// Package capture reads the recorded conversations that tests use.
// packet/testdata/captures/README.md describes their format.
package capture

import (
	"encoding/hex"
	"fmt"
	"os"
	"strings"
)

// Record is one packet, or one side of a talk with the port mapper.
type Record struct {
	FromClient bool
	Name       string // as in "HELLO(10)"
	Fields     string // what the recorder decoded
	Data       []byte
}

// Load returns the records of one file in order.
func Load(path string) ([]Record, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var records []Record
	for line := range strings.SplitSeq(string(text), "\n") {
		if strings.HasPrefix(line, "C>B ") || strings.HasPrefix(line, "B>C ") {
			name, _, _ := strings.Cut(line[4:], " ")
			records = append(records, Record{FromClient: line[0] == 'C', Name: name})
		}
		if len(records) == 0 {
			continue
		}
		last := &records[len(records)-1]
		if fields, ok := strings.CutPrefix(line, "# "); ok && last.Data == nil {
			last.Fields = fields
		}
		if digits, ok := strings.CutPrefix(line, "  "); ok {
			if last.Data, err = hex.AppendDecode(last.Data, []byte(digits)); err != nil {
				return nil, fmt.Errorf("%s: record %d: %w", path, len(records), err)
			}
		}
	}
	return records, nil
}
