// Package tomlfile reads a TOML file whose keys are not known in advance, and
// remembers the line of each, so that an error about a value can name it.
// go-toml does the parsing; its decoder keeps no positions.
package tomlfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/samber/lo"

	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/wire/envsubst"
)

const maxSize = 4 << 20

// document is a file with the position of each key.
type document struct {
	name string
	data []byte
	// offsets are by path. A path is the keys and array indexes that lead to a value, each after a zero byte.
	offsets map[string]int
	// tables counts the tables so far of each [[array]].
	tables map[string]int
	// expanded has the values that took something from the environment, by their text in the file.
	expanded map[string]string
}

// Value is a value with its place in a file.
type Value struct {
	file   *document
	Key    string
	path   string
	offset int
	Data   any
}

// Read parses the file at path, and calls read with its top table.
func Read(path string, read func(Value) error) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	defer func() { _ = file.Close() }() // nothing was written
	data, err := input.ReadUpTo(file, path, maxSize)
	if err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	return Parse(path, data, read)
}

// Parse is Read for a document in memory. Errors begin with the name and the line.
func Parse(name string, data []byte, read func(Value) error) error {
	if input.HasUTF16BOM(data) {
		return fmt.Errorf("%s:1: the file is UTF-16; save it as UTF-8", name)
	}
	f := &document{name: name, data: bytes.TrimPrefix(data, input.UTF8BOM), offsets: map[string]int{}, tables: map[string]int{}}
	values := map[string]any{}
	if err := toml.Unmarshal(f.data, &values); err != nil {
		line := 1
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = located.Position()
		}
		return fmt.Errorf("%s:%d: not valid TOML: %s%s", name, line, strings.TrimPrefix(err.Error(), "toml: "), hiddenCause(f.data, line))
	}

	// Only the parser knows the order of the keys and their lines.
	var parser unstable.Parser
	parser.Reset(f.data)
	for table := ""; parser.NextExpression(); {
		if expression := parser.Expression(); expression.Kind == unstable.KeyValue {
			f.locateValue(f.locateKey(table, expression), expression.Value())
		} else {
			table = f.locateKey("", expression)
		}
	}
	return cmp.Or(parser.Error(), read(Value{file: f, Data: values}))
}

// hiddenCause names a character in a line that is hard to see, and that an editor or a web page may have put there.
func hiddenCause(data []byte, line int) string {
	lines := bytes.SplitN(data, []byte("\n"), line+1)
	switch text := bytes.TrimRight(lines[min(line, len(lines))-1], "\r"); {
	case bytes.ContainsRune(text, '\r'):
		return "; lines must end in LF or CRLF, not in CR alone"
	case bytes.ContainsRune(text, '\u00a0'):
		return "; the line has a no-break space"
	case bytes.ContainsAny(text, "“”‘’„"):
		return "; the line has curly quotes"
	}
	return ""
}

func childPath(parent, step string) string { return parent + "\x00" + step }

// locateKey records where each part of a dotted key first appears, and returns its path.
func (f *document) locateKey(path string, expression *unstable.Node) string {
	for parts := expression.Key(); parts.Next(); {
		record := func() {
			if _, known := f.offsets[path]; !known {
				f.offsets[path] = int(parts.Node().Raw.Offset)
			}
		}
		path = childPath(path, string(parts.Node().Data))
		if record(); expression.Kind == unstable.ArrayTable && parts.IsLast() {
			f.tables[path]++
		}
		if count := f.tables[path]; count > 0 {
			path = childPath(path, strconv.Itoa(count-1))
			record()
		}
	}
	return path
}

func (f *document) locateValue(path string, value *unstable.Node) {
	for i, children := 0, value.Children(); children.Next(); i++ {
		if child := children.Node(); value.Kind == unstable.InlineTable {
			f.locateValue(f.locateKey(path, child), child.Value())
		} else {
			f.locateValue(childPath(path, strconv.Itoa(i)), child)
		}
	}
}

func (v Value) child(key, step string, value any) Value {
	path := childPath(v.path, step)
	return Value{file: v.file, Key: key, path: path, offset: cmp.Or(v.file.offsets[path], v.offset), Data: value}
}

// Locate puts the file and the line before an error. It returns nil for nil.
func (v Value) Locate(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%d: %w", v.file.name, 1+bytes.Count(v.file.data[:v.offset], []byte("\n")), err)
}

// Invalid is Locate for an error in the value itself.
func (v Value) Invalid(err error) error {
	if err == nil {
		return nil
	}
	return v.Locate(fmt.Errorf("%s: %w", v.Key, err))
}

// Each calls read with the values of a table, in the file's order, until it fails.
func (v Value) Each(read func(Value) error) error {
	return v.each(func(a, b Value) int { return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.Key, b.Key)) }, read)
}

// EachByKey is Each in the order of the keys.
func (v Value) EachByKey(read func(Value) error) error {
	return v.each(func(a, b Value) int { return cmp.Compare(a.Key, b.Key) }, read)
}

func (v Value) each(order func(a, b Value) int, read func(Value) error) (err error) {
	table, ok := v.Data.(map[string]any)
	if !ok {
		return v.Invalid(errors.New("must be a table"))
	}
	fields := lo.MapToSlice(table, func(key string, value any) Value { return v.child(key, key, value) })
	slices.SortFunc(fields, order)
	for i := 0; err == nil && i < len(fields); i++ {
		err = read(fields[i])
	}
	return err
}

// EachTable calls read with the tables of an array.
func (v Value) EachTable(read func(Value) error) (err error) {
	items, ok := v.Data.([]any)
	if !ok {
		return v.Invalid(fmt.Errorf("begin each with [[%s]], in double brackets", v.Key))
	}
	for i := 0; err == nil && i < len(items); i++ {
		err = read(v.child(v.Key, strconv.Itoa(i), items[i]))
	}
	return err
}

// ExpandedText is Text, with the environment's variables in place of ${NAME}.
func (v Value) ExpandedText(form Form) (string, error) {
	written, err := v.Text(form)
	if err != nil {
		return "", err
	}
	text, err := envsubst.Expand(written)
	if err == nil && envsubst.Escape(text) != written {
		if v.file.expanded == nil {
			v.file.expanded = map[string]string{}
		}
		v.file.expanded[written] = text
	}
	return text, v.Invalid(err)
}

// Text returns a value as it would be written in a flag.
func (v Value) Text(form Form) (string, error) {
	switch value := v.Data.(type) {
	case string:
		return value, nil
	case int64, bool:
		if form == Scalar {
			return fmt.Sprint(value), nil
		}
	case []any:
		if form != List {
			break
		}
		var items []string
		for _, item := range value {
			text, ok := item.(string)
			if !ok {
				return "", v.Invalid(errors.New("every item must be a string in quotes"))
			}
			items = append(items, text)
		}
		return strings.Join(items, ","), nil
	}
	if form == Scalar {
		return "", v.Invalid(errors.New("must be a whole number, a boolean or a string in quotes"))
	}
	return "", v.Invalid(errors.New("must be a string in quotes"))
}

// Form says which TOML values a setting takes besides a string.
type Form int

// The forms.
const (
	Text   Form = iota
	Path        // text that a file gives relative to itself
	List        // also an array of strings
	Scalar      // also an integer or a boolean
)

// Dir returns the directory of the file that holds the value.
func (v Value) Dir() string { return filepath.Dir(v.file.name) }

// Expanded returns the values read so far that took something from the environment, by their text in the file. It may be nil.
func (v Value) Expanded() map[string]string { return v.file.expanded }
