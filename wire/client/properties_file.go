package client

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/quoratemq/quorate/wire/envsubst"
)

const (
	maxPropertiesSize = 1 << 20
	byteOrderMark     = "\xef\xbb\xbf"
	blanks            = " \t\f"
)

// WithPropertiesFile is [WithProperties] for a file that [ReadProperties] reads.
// In its values ${NAME} stands for that environment variable, which must be set, and $${ for ${.
func WithPropertiesFile(path string) Option {
	return func(c *config) error {
		file, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		defer func() { _ = file.Close() }() // nothing was written
		properties, err := ReadProperties(file)
		if err == nil {
			err = expandProperties(properties)
		}
		if err == nil {
			err = WithProperties(properties)(c)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	}
}

func expandProperties(properties map[string]string) (err error) {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if properties[name], err = envsubst.Expand(properties[name]); err != nil {
			return invalid("connection property %.80s: %v", name, err)
		}
	}
	return nil
}

// ReadProperties reads up to 1 MiB in the format of Java's .properties files. The
// last value of a name wins. The text may be UTF-8, UTF-16 with a byte order
// mark, or else ISO 8859-1.
func ReadProperties(source io.Reader) (map[string]string, error) {
	data, err := io.ReadAll(io.LimitReader(source, maxPropertiesSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxPropertiesSize {
		return nil, invalid("the properties are larger than 1 MiB")
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(decodeText(data)), "\n")
	properties := make(map[string]string)
	for i := 0; i < len(lines); i++ {
		first, line := i+1, strings.TrimLeft(lines[i], blanks)
		if line == "" || line == `\` || line[0] == '#' || line[0] == '!' {
			continue
		}
		var entry strings.Builder
		for continued(line) {
			entry.WriteString(line[:len(line)-1])
			if line, i = "", i+1; i < len(lines) {
				line = strings.TrimLeft(lines[i], blanks)
			}
		}
		parts := entryPattern.FindStringSubmatch(entry.String() + line)
		name, nameOK := unescape(parts[1])
		value, valueOK := unescape(parts[2])
		if !nameOK || !valueOK {
			return nil, invalid(`line %d: \u needs four hexadecimal digits; write \\ for a backslash`, first)
		}
		properties[name] = value
	}
	return properties, nil
}

func decodeText(data []byte) string {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data) >= 2 && order.Uint16(data) == 0xFEFF {
			var units []uint16
			for data = data[2:]; len(data) >= 2; data = data[2:] {
				units = append(units, order.Uint16(data))
			}
			return string(utf16.Decode(units))
		}
	}
	if data = bytes.TrimPrefix(data, []byte(byteOrderMark)); utf8.Valid(data) {
		return string(data)
	}
	latin1 := make([]rune, len(data))
	for i, b := range data {
		latin1[i] = rune(b)
	}
	return string(latin1)
}

// continued reports whether line ends in a backslash that is not itself escaped.
func continued(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

// entryPattern splits any entry into its name and value, at the first =, : or blank that is not escaped.
var entryPattern = regexp.MustCompile(`^((?:\\.|[^=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)$`)

// unescape works in UTF-16, since two escapes may make one character.
func unescape(text string) (string, bool) {
	var units []uint16
	for runes := []rune(text); len(runes) > 0; runes = runes[1:] {
		r := runes[0]
		if r == '\\' && len(runes) > 1 {
			runes = runes[1:]
			if r = runes[0]; r == 'u' {
				unit, err := strconv.ParseUint(string(runes[1:min(5, len(runes))]), 16, 16)
				if err != nil || len(runes) < 5 {
					return "", false
				}
				units, runes = append(units, uint16(unit)), runes[4:]
				continue
			}
			if i := strings.IndexRune("tnrf", r); i >= 0 {
				r = rune("\t\n\r\f"[i])
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), true
}
