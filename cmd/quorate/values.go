package main

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	destination "github.com/quoratemq/quorate/fsm/settings"
)

// The parsers here read a value the same way from a flag, a variable or a
// file. The caller says where it came from.

func parseText(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("must not be empty")
	}
	return text, nil
}

var hostPattern = regexp.MustCompile(`^[\w.:%-]*$`)

func parseHostPort(text string) (string, error) {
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

// parseReachable is for an address that others will dial.
func parseReachable(text string) (string, error) {
	address, err := parseHostPort(text)
	if err == nil && isWildcard(address) {
		return "", fmt.Errorf("%q names no host that others could dial", address)
	}
	return address, err
}

func isWildcard(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "" || net.ParseIP(host).IsUnspecified()
}

func parseReachableList(text string) ([]string, error) {
	addresses := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for _, address := range addresses {
		if _, err := parseReachable(address); err != nil {
			return nil, err
		}
	}
	return addresses, nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a whole number of at least 1", text)
	}
	return n, nil
}

func parseInteger(text string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number of at most 32 bits", text)
	}
	return int(n), nil
}

func parseListBehavior(text string) (string, error) {
	behavior := strings.ToUpper(strings.TrimSpace(text))
	if behavior != cluster.ByPriority && behavior != cluster.AtRandom {
		return "", fmt.Errorf("%q is neither %s nor %s", text, cluster.ByPriority, cluster.AtRandom)
	}
	return behavior, nil
}

func parseBool(text string) (bool, error) {
	value, err := strconv.ParseBool(strings.TrimSpace(text))
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return value, nil
}

func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil || duration <= 0 {
		return 0, fmt.Errorf(`%q is not a positive duration with a unit, such as "500ms" or "30s"`, text)
	}
	return duration, nil
}

func parseSize(text string) (int64, error) {
	if size, err := destination.ParseSize(strings.TrimSpace(text)); err == nil && size > 0 {
		return size, nil
	}
	return 0, fmt.Errorf(`%q is not a positive size, such as 4096, "512KiB" or "64MiB"`, text)
}

func parseLogLevel(text string) (hclog.Level, error) {
	level := hclog.LevelFromString(text)
	if level == hclog.NoLevel || level == hclog.Off {
		return level, fmt.Errorf("%q is not one of trace, debug, info, warn and error", text)
	}
	return level, nil
}
