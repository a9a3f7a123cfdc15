// Package input reads what users give a command: values, lines and passwords.
// A value is parsed the same way whether it came from a flag, a variable or a
// file; the caller adds its source to the error.
package input

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/quoratemq/quorate/fsm/settings"
)

// Text refuses a blank text.
func Text(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("must not be empty")
	}
	return text, nil
}

var hostPattern = regexp.MustCompile(`^[\w.:%-]*$`)

// HostPort parses HOST:PORT, where HOST may be empty.
func HostPort(text string) (string, error) {
	text = strings.TrimSpace(text)
	host, port, err := net.SplitHostPort(text)
	if err != nil || !hostPattern.MatchString(host) {
		return "", fmt.Errorf("%q is not HOST:PORT", text)
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", fmt.Errorf("the port of %q is not from 1 to 65535", text)
	}
	return text, nil
}

// Count parses a whole number of at least 1.
func Count(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a whole number of at least 1", text)
	}
	return n, nil
}

// Integer parses a whole number of 32 bits.
func Integer(text string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number of at most 32 bits", text)
	}
	return int(n), nil
}

// Bool parses true or false.
func Bool(text string) (bool, error) {
	value, err := strconv.ParseBool(strings.TrimSpace(text))
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return value, nil
}

// Duration parses a positive duration.
func Duration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil || duration <= 0 {
		return 0, fmt.Errorf(`%q is not a positive duration with a unit, such as "500ms" or "30s"`, text)
	}
	return duration, nil
}

// Size parses a positive number of bytes, such as 64MiB.
func Size(text string) (int64, error) {
	if size, err := settings.ParseSize(strings.TrimSpace(text)); err == nil && size > 0 {
		return size, nil
	}
	return 0, fmt.Errorf(`%q is not a positive size, such as 4096, "512KiB" or "64MiB"`, text)
}

// Words splits a text at commas and spaces. It never fails.
func Words(text string) ([]string, error) {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' }), nil
}

// Into returns a setter that parses a text into a field.
func Into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}
