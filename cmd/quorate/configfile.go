package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

const maxConfigSize = 4 << 20

var utf8BOM = []byte("\xef\xbb\xbf")

func hasUTF16BOM(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}

func applyConfigFile(path string, table []setting) error {
	data, err := readFileUpTo(path, maxConfigSize)
	if err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	return applyConfig(path, data, table)
}

func readFileUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // nothing was written
	return readUpTo(file, path, limit)
}

func readUpTo(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return data, err
}

// applyConfig gives each key of a TOML document to its setting. Errors begin
// with the path and the line.
func applyConfig(path string, data []byte, table []setting) error {
	if hasUTF16BOM(data) {
		return fmt.Errorf("%s:1: the file is UTF-16; save it as UTF-8", path)
	}
	data = bytes.TrimPrefix(data, utf8BOM)

	var values map[string]any
	if err := toml.Unmarshal(data, &values); err != nil {
		line := 1
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = located.Position()
		}
		return fmt.Errorf("%s:%d: not valid TOML: %s", path, line, strings.TrimPrefix(err.Error(), "toml: "))
	}

	// Only the parser knows the order of the keys and their lines.
	var parser unstable.Parser
	parser.Reset(data)
	for parser.NextExpression() {
		parts := parser.Expression().Key()
		parts.Next()
		key, line := string(parts.Node().Data), parser.Shape(parts.Node().Raw).Start.Line
		if err := applyKey(table, key, values[key], filepath.Dir(path)); err != nil {
			return fmt.Errorf("%s:%d: %w", path, line, err)
		}
	}
	return parser.Error()
}

func applyKey(table []setting, key string, value any, dir string) error {
	i := slices.IndexFunc(table, func(s setting) bool { return s.key == key })
	if i < 0 {
		return unknownKey(table, key)
	}
	text, err := valueText(value, table[i].form)
	if err == nil {
		if table[i].form == pathForm && strings.TrimSpace(text) != "" && !filepath.IsAbs(text) {
			text = filepath.Join(dir, text)
		}
		err = table[i].set(text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// valueText writes a TOML value as it would stand in a flag.
func valueText(value any, form form) (string, error) {
	switch value := value.(type) {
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
				return "", errors.New("every item must be a string in quotes")
			}
			items = append(items, text)
		}
		return strings.Join(items, ","), nil
	}
	if form == scalarForm {
		return "", errors.New("must be a whole number, a boolean or a string in quotes")
	}
	return "", errors.New("must be a string in quotes")
}

func unknownKey(table []setting, key string) error {
	fold := strings.NewReplacer("_", "", "-", "").Replace
	var keys []string
	for _, setting := range table {
		if strings.EqualFold(fold(setting.key), fold(key)) {
			return fmt.Errorf("unknown key %q; did you mean %s?", key, setting.key)
		}
		keys = append(keys, setting.key)
	}
	return fmt.Errorf("unknown key %q; the keys are %s", key, strings.Join(keys, ", "))
}
