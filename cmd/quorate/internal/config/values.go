package config

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/wire/server"
)

// parseReachable is for an address that others will dial.
func parseReachable(text string) (string, error) {
	address, err := input.HostPort(text)
	if err == nil && server.IsWildcard(address) {
		return "", fmt.Errorf("%q names no host that others could dial", address)
	}
	return address, err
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

func parseListBehavior(text string) (string, error) {
	behavior := strings.ToUpper(strings.TrimSpace(text))
	if behavior != cluster.ByPriority && behavior != cluster.AtRandom {
		return "", fmt.Errorf("%q is neither %s nor %s", text, cluster.ByPriority, cluster.AtRandom)
	}
	return behavior, nil
}

func parseLogLevel(text string) (hclog.Level, error) {
	level := hclog.LevelFromString(text)
	if level == hclog.NoLevel || level == hclog.Off {
		return level, fmt.Errorf("%q is not one of trace, debug, info, warn and error", text)
	}
	return level, nil
}

func parseIsDigest(text string) (bool, error) {
	if digest := strings.EqualFold(text, "digest"); digest || strings.EqualFold(text, "basic") {
		return digest, nil
	}
	return false, fmt.Errorf("%q is not basic or digest", text)
}

// parseNegated reads a key such as rebalance into a field such as NoRebalance.
func parseNegated(text string) (bool, error) {
	value, err := input.Bool(text)
	return !value, err
}
