// Package output formats what the commands print: sentences, tables, JSON,
// messages and progress bars. Text that a client chose goes through Printable,
// as every cell of a Table does, so that it cannot control the terminal.
package output

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

var (
	// A line that ends in : or ? runs on into the next. Other lines are separate statements.
	runOnBreak = regexp.MustCompile(`([:?])\s*\n\s*`)
	lineBreak  = regexp.MustCompile(`\s*\n\s*`)
)

// OneLine joins a message's lines and makes it printable.
func OneLine(text string) string {
	text = runOnBreak.ReplaceAllString(strings.TrimSpace(text), "$1 ")
	return Printable(lineBreak.ReplaceAllString(text, "; "))
}

// Printable escapes the characters that a terminal would obey rather than show.
func Printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellWord quotes a word for a command line that the user may paste.
func ShellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Counted returns "1 node", "2 nodes" and so on.
func Counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// JSON prints a document for --json.
func JSON(w io.Writer, document any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// Result prints a command's result, as a document if asJSON is set, and else as a text.
func Result(w io.Writer, asJSON bool, document any, text string) error {
	if asJSON {
		return JSON(w, document)
	}
	_, err := io.WriteString(w, text)
	return err
}

// ByteSize returns "512 B", "1.5 KiB" and so on.
func ByteSize(n uint64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1024, "KMGTPE"
	for ; size >= 1024; size /= 1024 {
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", size, units[0])
}

// Table aligns columns.
type Table struct {
	*tabwriter.Writer
	out *bufio.Writer // tabwriter writes each cell and each padding by itself
}

// NewTable returns a table that is written to out at Flush.
func NewTable(out io.Writer) Table {
	buffered := bufio.NewWriter(out)
	return Table{tabwriter.NewWriter(buffered, 0, 0, 3, ' ', 0), buffered}
}

// Flush writes the table, and reports any error in that.
func (t Table) Flush() error { return cmp.Or(t.Writer.Flush(), t.out.Flush()) }

// Row adds a row, with "-" for an empty cell.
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
