package input

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	destination "github.com/quoratemq/quorate/fsm/settings"
)

// The parsers here read a value the same way from a flag, a variable or a
// file. The caller says where it came from.

func Text(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("must not be empty")
	}
	return text, nil
}

var hostPattern = regexp.MustCompile(`^[\w.:%-]*$`)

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

func Count(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a whole number of at least 1", text)
	}
	return n, nil
}

func Integer(text string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number of at most 32 bits", text)
	}
	return int(n), nil
}

func Bool(text string) (bool, error) {
	value, err := strconv.ParseBool(strings.TrimSpace(text))
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return value, nil
}

func Duration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil || duration <= 0 {
		return 0, fmt.Errorf(`%q is not a positive duration with a unit, such as "500ms" or "30s"`, text)
	}
	return duration, nil
}

func Size(text string) (int64, error) {
	if size, err := destination.ParseSize(strings.TrimSpace(text)); err == nil && size > 0 {
		return size, nil
	}
	return 0, fmt.Errorf(`%q is not a positive size, such as 4096, "512KiB" or "64MiB"`, text)
}

func Words(text string) ([]string, error) {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' }), nil
}
