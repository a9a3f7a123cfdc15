// Package config reads a node's settings from defaults, a TOML file, QUORATE_*
// variables and flags, in rising order of precedence. The file may also declare
// destinations, partitions, providers, variables and users for the whole cluster.
//
// Every node setting is one row of Settings.table, which gives it its key, its
// variable, its flag if it has one, and its default.
package config

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/go-hclog"
	"github.com/samber/lo"
	"github.com/spf13/pflag"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/cmd/quorate/internal/tomlfile"
	"github.com/quoratemq/quorate/wire/envsubst"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/server"
)

const (
	configFlag = "config"
	// FileVariable names the configuration file, unless --config does.
	FileVariable = "QUORATE_CONFIG"

	defaultExpect = 3
)

// Settings is what a node is told. A zero value leaves the choice to the package that uses it.
type Settings struct {
	server.Config
	LogLevel hclog.Level
}

// setting is one key of the TOML file, with its variable and perhaps a flag.
type setting struct {
	key string
	// usage is the help of the setting's flag. Without it there is no flag.
	usage string
	// initial is the default, written as a user would.
	initial string
	form    tomlfile.Form
	set     func(text string) error
}

func (s setting) flag() string { return strings.ReplaceAll(s.key, "_", "-") }
func (s setting) variable() string {
	return "QUORATE_" + strings.ToUpper(strings.ReplaceAll(s.key, ".", "_"))
}

func (s *Settings) table() []setting {
	return []setting{
		{key: "name", set: input.Into(&s.Cluster.Name, input.Text),
			usage: "this node's `NAME`, unique in the cluster (default: the host name)"},
		{key: "data", initial: "quorate-data", form: tomlfile.Path, set: input.Into(&s.Cluster.DataDir, input.Text),
			usage: "`DIR` that holds this node's data"},
		{key: "listen", initial: "127.0.0.1:7676", set: input.Into(&s.Listen, input.HostPort),
			usage: "`HOST:PORT` of the client port"},
		{key: "extra_listen", form: tomlfile.List, set: input.Into(&s.ExtraListen, addressList(input.HostPort)),
			usage: "further client ports, as `HOST:PORT,...`, such as one on 5672"},
		{key: "cluster", initial: "127.0.0.1:7677", set: input.Into(&s.Cluster.Listen, input.HostPort),
			usage: "`HOST:PORT` of the cluster port, TCP and UDP"},
		{key: "advertise", set: input.Into(&s.Cluster.ClientAddress, parseReachable),
			usage: "`HOST:PORT` at which clients reach this node (default: --listen)"},
		{key: "cluster_advertise", set: input.Into(&s.Cluster.Advertise, parseReachable),
			usage: "`HOST:PORT` at which other nodes reach this one (default: --cluster)"},
		{key: "join", form: tomlfile.List, set: input.Into(&s.Cluster.Join, addressList(parseReachable)),
			usage: "cluster ports to join, as `HOST:PORT,...`; may include this node's"},
		{key: "expect", form: tomlfile.Scalar, set: input.Into(&s.Cluster.Expect, input.Count),
			usage: "a new cluster forms when `N` nodes have met (default: 3 with --join, else 1)"},

		{key: "partitions", form: tomlfile.Scalar, set: input.Into(&s.Cluster.Partitions, input.Count)},
		{key: "replicas", form: tomlfile.Scalar, set: input.Into(&s.Cluster.Replicas, input.Count)},
		{key: "election_timeout", form: tomlfile.Scalar, set: input.Into(&s.Cluster.ElectionTimeout, input.Duration)},
		{key: "session_lease", form: tomlfile.Scalar, set: input.Into(&s.Cluster.SessionLease, input.Duration)},
		{key: "cache_bytes", form: tomlfile.Scalar, set: input.Into(&s.Cluster.CacheBytes, input.Size)},
		{key: "disk_reserve", form: tomlfile.Scalar, set: input.Into(&s.Cluster.DiskReserve, input.Size)},
		{key: "scrub_interval", form: tomlfile.Scalar, set: input.Into(&s.Cluster.ScrubInterval, input.Duration)},
		{key: "direct_writes", initial: "true", form: tomlfile.Scalar, set: input.Into(&s.Cluster.CachedWrites, parseNegated)},
		{key: "cluster_secret", set: input.Into(&s.Cluster.Secret, input.Text)},
		{key: "ha_clients", initial: "true", form: tomlfile.Scalar, set: input.Into(&s.DisableHA, parseNegated)},
		{key: "zone", set: input.Into(&s.Cluster.Zone, input.Text)},
		{key: "priority", form: tomlfile.Scalar, set: input.Into(&s.Cluster.Priority, input.Integer)},
		{key: "address_list_behavior", set: input.Into(&s.Cluster.AddressListBehavior, parseListBehavior)},
		{key: "repair_after", form: tomlfile.Scalar, set: input.Into(&s.Cluster.RepairAfter, input.Duration)},
		{key: "rebalance", initial: "true", form: tomlfile.Scalar, set: input.Into(&s.Cluster.NoRebalance, parseNegated)},
		{key: "max_connections", initial: "10000", form: tomlfile.Scalar, set: input.Into(&s.Session.MaxConnections, input.Count)},
		{key: "memory_budget", form: tomlfile.Scalar, set: input.Into(&s.MemoryBudget, input.Size)},
		{key: "client_memory", form: tomlfile.Scalar, set: input.Into(&s.Session.ClientMemory, input.Size)},
		{key: "transaction_max_bytes", form: tomlfile.Scalar, set: input.Into(&s.Session.TransactionMaxBytes, input.Size)},
		{key: "transaction_memory", form: tomlfile.Scalar, set: input.Into(&s.Session.TransactionMemory, input.Size)},
		{key: "transaction_timeout", form: tomlfile.Scalar, set: input.Into(&s.Session.TransactionTimeout, input.Duration)},
		{key: "log_level", initial: "info", set: input.Into(&s.LogLevel, parseLogLevel)},

		{key: "admin_listen", set: input.Into(&s.AdminListen, input.HostPort)},
		{key: "openmq_login", initial: "basic", set: input.Into(&s.Session.DigestLogin, parseIsDigest)},
		{key: "tls.certificate", form: tomlfile.Path, set: input.Into(&s.TLS.Certificate, input.Text)},
		{key: "tls.key", form: tomlfile.Path, set: input.Into(&s.TLS.Key, input.Text)},
		{key: "tls.client_ca", form: tomlfile.Path, set: input.Into(&s.TLS.ClientCA, input.Text)},
		{key: "tls.client_auth", initial: "none", set: input.Into(&s.TLS.ClientAuth, port.ParseClientAuth)},
		{key: "tls.client_login", initial: "false", form: tomlfile.Scalar, set: input.Into(&s.TLS.ClientLogin, input.Bool)},
		{key: "tls.required", initial: "false", form: tomlfile.Scalar, set: input.Into(&s.TLS.Required, input.Bool)},
	}
}

// KeysWithoutFlags returns the keys that only the file and the environment can set.
func KeysWithoutFlags() []string {
	return lo.FilterMap(new(Settings).table(), func(s setting, _ int) (string, bool) { return s.key, s.usage == "" })
}

// AddFlags adds the flags that Load reads: --config, and those of the given keys, or else all.
func AddFlags(flags *pflag.FlagSet, keys ...string) {
	flags.SortFlags = false
	for _, setting := range new(Settings).table() {
		if setting.usage != "" && (keys == nil || slices.Contains(keys, setting.key)) {
			flags.String(setting.flag(), setting.initial, setting.usage)
		}
	}
	flags.String(configFlag, "", "TOML `FILE` of settings")
}

// Load applies the defaults, then the file, then the variables, then the flags.
// A bad value is an error even if overridden.
func Load(flags *pflag.FlagSet, getenv func(string) string) (*Settings, error) {
	s := new(Settings)
	table := s.table()
	for _, setting := range table {
		if setting.initial != "" {
			if err := setting.set(setting.initial); err != nil {
				return nil, err
			}
		}
	}
	if path := cmp.Or(flags.Lookup(configFlag).Value.String(), getenv(FileVariable)); path != "" {
		if err := s.ReadFile(path); err != nil {
			return nil, err
		}
	}
	for _, setting := range table {
		if text := getenv(setting.variable()); text != "" {
			if envsubst.IsPlaceholder(text) {
				return nil, fmt.Errorf("%s holds another variable's name, which whatever started the node did not replace", setting.variable())
			}
			if err := setting.set(text); err != nil {
				return nil, fmt.Errorf("%s: %w", setting.variable(), err)
			}
		}
		if flag := flags.Lookup(setting.flag()); flag != nil && flag.Changed {
			if err := setting.set(flag.Value.String()); err != nil {
				return nil, command.UsageErrorf("--%s: %w", flag.Name, err)
			}
		}
	}
	if len(s.Cluster.Join) > 0 {
		s.Cluster.Expect = cmp.Or(s.Cluster.Expect, defaultExpect)
	}
	s.Cluster.Expect = cmp.Or(s.Cluster.Expect, 1)
	return s, nil
}

// PerNodeVariables returns the variables that must differ from node to node: those of the settings that have a flag.
func PerNodeVariables() []string {
	return lo.FilterMap(new(Settings).table(), func(s setting, _ int) (string, bool) { return s.variable(), s.usage != "" })
}

// FromVariables returns what the environment alone sets. It skips bad values, which Load reports.
func FromVariables() *Settings {
	s := new(Settings)
	for _, setting := range s.table() {
		if text := os.Getenv(setting.variable()); text != "" {
			_ = setting.set(text)
		}
	}
	return s
}

// parseReachable is for an address that others will dial.
func parseReachable(text string) (string, error) {
	address, err := input.HostPort(text)
	if err == nil && server.IsWildcard(address) {
		return "", fmt.Errorf("%q names no host that others could dial", address)
	}
	return address, err
}

// addressList returns a parser of addresses with commas or spaces between them.
func addressList(check func(string) (string, error)) func(string) ([]string, error) {
	return func(text string) ([]string, error) {
		addresses := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		for _, address := range addresses {
			if _, err := check(address); err != nil {
				return nil, err
			}
		}
		return addresses, nil
	}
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
