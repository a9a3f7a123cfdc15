package output

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// Table aligns columns. Flush reports any error in writing.
type Table struct{ *tabwriter.Writer }

func NewTable(out io.Writer) Table {
	return Table{tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)}
}

func (t Table) Row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(Printable(cell), "-")
	}
	fmt.Fprintln(t, strings.Join(shown, "\t"))
}

// Gap ends one set of columns.
func (t Table) Gap() { fmt.Fprintln(t) }

// Pairs writes a row for each label and value.
func (t Table) Pairs(cells ...string) {
	for pair := range slices.Chunk(cells, 2) {
		t.Row(pair...)
	}
}
