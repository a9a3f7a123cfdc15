package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	destination "github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/envsubst"
)

var utf8BOM = []byte("\xef\xbb\xbf")

func hasUTF16BOM(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}

// tomlFile is a document that knows where each of its keys stands.
type tomlFile struct {
	name string
	data []byte
	// offsets are by path: a key's and an array index's steps, each after a zero byte.
	offsets map[string]int
	// tables counts the tables so far of each [[array]].
	tables map[string]int
	// expanded has the values that took something from the environment, by their text in the file.
	expanded map[string]string
}

// tomlValue is a value with its place in a file.
type tomlValue struct {
	file   *tomlFile
	key    string
	path   string
	offset int
	value  any
}

// parseTOML returns a document's top table. Errors begin with the name and the line.
func parseTOML(name string, data []byte) (tomlValue, error) {
	if hasUTF16BOM(data) {
		return tomlValue{}, fmt.Errorf("%s:1: the file is UTF-16; save it as UTF-8", name)
	}
	f := &tomlFile{name: name, data: bytes.TrimPrefix(data, utf8BOM), offsets: map[string]int{}, tables: map[string]int{}, expanded: map[string]string{}}
	values := map[string]any{}
	if err := toml.Unmarshal(f.data, &values); err != nil {
		line := 1
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = located.Position()
		}
		return tomlValue{}, fmt.Errorf("%s:%d: not valid TOML: %s%s", name, line, strings.TrimPrefix(err.Error(), "toml: "), hiddenCause(f.data, line))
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
	return tomlValue{file: f, value: values}, parser.Error()
}

// hiddenCause names what an editor or a web page has put in a line, and the eye misses.
func hiddenCause(data []byte, line int) string {
	for text := range bytes.Lines(data) {
		if line--; line > 0 {
			continue
		}
		switch text = bytes.TrimRight(text, "\r\n"); {
		case bytes.ContainsRune(text, '\r'):
			return "; lines must end in LF or CRLF, not in CR alone"
		case bytes.ContainsRune(text, '\u00a0'):
			return "; the line has a no-break space"
		case bytes.ContainsAny(text, "“”‘’„"):
			return "; the line has curly quotes"
		}
		break
	}
	return ""
}

func childPath(parent, step string) string { return parent + "\x00" + step }

// locateKey records where a dotted key first stands, and returns its path.
func (f *tomlFile) locateKey(path string, expression *unstable.Node) string {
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

func (f *tomlFile) locateValue(path string, value *unstable.Node) {
	for i, children := 0, value.Children(); children.Next(); i++ {
		if child := children.Node(); value.Kind == unstable.InlineTable {
			f.locateValue(f.locateKey(path, child), child.Value())
		} else {
			f.locateValue(childPath(path, strconv.Itoa(i)), child)
		}
	}
}

func (v tomlValue) child(key, step string, value any) tomlValue {
	path := childPath(v.path, step)
	return tomlValue{file: v.file, key: key, path: path, offset: cmp.Or(v.file.offsets[path], v.offset), value: value}
}

// fault puts the file and the line before an error, if there is one.
func (v tomlValue) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%d: %w", v.file.name, 1+bytes.Count(v.file.data[:v.offset], []byte("\n")), err)
}

// wrong is fault for an error in the value itself.
func (v tomlValue) wrong(err error) error {
	if err == nil {
		return nil
	}
	return v.fault(fmt.Errorf("%s: %w", v.key, err))
}

func (v tomlValue) unknown(valid []string) error {
	return v.fault(fmt.Errorf("unknown key %q; did you mean %s?", v.key, destination.Nearest(v.key, valid)))
}

// fields returns a table's values in the file's order.
func (v tomlValue) fields() (fields []tomlValue, err error) {
	table, ok := v.value.(map[string]any)
	if !ok {
		return nil, v.wrong(errors.New("must be a table"))
	}
	for key, value := range table {
		fields = append(fields, v.child(key, key, value))
	}
	slices.SortFunc(fields, func(a, b tomlValue) int { return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.key, b.key)) })
	return fields, nil
}

// each calls read with the values of a table.
func (v tomlValue) each(read func(tomlValue) error) error {
	fields, err := v.fields()
	for i := 0; err == nil && i < len(fields); i++ {
		err = read(fields[i])
	}
	return err
}

// eachTable calls read with the tables of an array.
func (v tomlValue) eachTable(read func(tomlValue) error) (err error) {
	items, ok := v.value.([]any)
	if !ok {
		return v.wrong(fmt.Errorf("begin each with [[%s]], in double brackets", v.key))
	}
	for i := 0; err == nil && i < len(items); i++ {
		err = read(v.child(v.key, strconv.Itoa(i), items[i]))
	}
	return err
}

// expandedText is text, with the environment's variables in place of ${NAME}.
func (v tomlValue) expandedText(form form) (string, error) {
	written, err := v.text(form)
	if err != nil {
		return "", err
	}
	text, err := envsubst.Expand(written)
	if err == nil && envsubst.Escape(text) != written {
		v.file.expanded[written] = text
	}
	return text, v.wrong(err)
}

// text writes a value as it would stand in a flag.
func (v tomlValue) text(form form) (string, error) {
	switch value := v.value.(type) {
	case string:
		return value, nil
	case int64, bool:
		if form == scalarForm {
			return fmt.Sprint(value), nil
		}
	case []any:
		if form != listForm {
			break
		}
		var items []string
		for _, item := range value {
			text, ok := item.(string)
			if !ok {
				return "", v.wrong(errors.New("every item must be a string in quotes"))
			}
			items = append(items, text)
		}
		return strings.Join(items, ","), nil
	}
	if form == scalarForm {
		return "", v.wrong(errors.New("must be a whole number, a boolean or a string in quotes"))
	}
	return "", v.wrong(errors.New("must be a string in quotes"))
}
