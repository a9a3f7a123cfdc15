package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/envsubst"
	"github.com/quoratemq/quorate/wire/port"
)

const (
	configFlag     = "config"
	configVariable = "QUORATE_CONFIG"

	defaultExpect = 3
)

// settings is what a node is told. A zero value leaves the choice to the
// package that uses it.
type settings struct {
	name             string
	data             string
	listen           string
	cluster          string
	advertise        string
	clusterAdvertise string
	join             []string
	expect           int

	partitions      int
	replicas        int
	electionTimeout time.Duration
	sessionLease    time.Duration
	cacheBytes      int64
	diskReserve     int64
	scrubInterval   time.Duration
	directWrites    bool
	clusterSecret   string
	haClients       bool
	logLevel        hclog.Level

	zone                string
	priority            int
	addressListBehavior string
	repairAfter         time.Duration
	rebalance           bool
	maxConnections      int

	clientMemory        int64
	transactionMaxBytes int64
	transactionMemory   int64
	transactionTimeout  time.Duration

	tls         port.TLSSettings
	digestLogin bool
	adminListen string

	// declared is what the file says of the whole cluster.
	declared api.Config
	// expanded has the file's values that took something from the environment, by their text in the file.
	expanded map[string]string
}

// setting is one key of the TOML file, with its variable and perhaps a flag.
type setting struct {
	key string
	// usage is the help of the setting's flag. Without it there is no flag.
	usage string
	// initial is the default, written as a user would.
	initial string
	form    form
	set     func(text string) error
}

// form says which TOML values a setting takes besides a string.
type form int

const (
	textForm   form = iota
	pathForm        // text that a file gives relative to itself
	listForm        // also an array of strings
	scalarForm      // also an integer or a boolean
)

func (s setting) flag() string { return strings.ReplaceAll(s.key, "_", "-") }
func (s setting) variable() string {
	return "QUORATE_" + strings.ToUpper(strings.ReplaceAll(s.key, ".", "_"))
}

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

func (s *settings) table() []setting {
	return []setting{
		{key: "name", set: into(&s.name, parseText),
			usage: "this node's `NAME`, unique in the cluster (default: the host name)"},
		{key: "data", initial: "quorate-data", form: pathForm, set: into(&s.data, parseText),
			usage: "`DIR` that holds this node's data"},
		{key: "listen", initial: "127.0.0.1:7676", set: into(&s.listen, parseHostPort),
			usage: "`HOST:PORT` of the client port"},
		{key: "cluster", initial: "127.0.0.1:7677", set: into(&s.cluster, parseHostPort),
			usage: "`HOST:PORT` of the cluster port, TCP and UDP"},
		{key: "advertise", set: into(&s.advertise, parseReachable),
			usage: "`HOST:PORT` at which clients reach this node (default: --listen)"},
		{key: "cluster_advertise", set: into(&s.clusterAdvertise, parseReachable),
			usage: "`HOST:PORT` at which other nodes reach this one (default: --cluster)"},
		{key: "join", form: listForm, set: into(&s.join, parseReachableList),
			usage: "cluster ports to join, as `HOST:PORT,...`; may include this node's"},
		{key: "expect", form: scalarForm, set: into(&s.expect, parseCount),
			usage: "a new cluster forms when `N` nodes have met (default: 3 with --join, else 1)"},

		{key: "partitions", form: scalarForm, set: into(&s.partitions, parseCount)},
		{key: "replicas", form: scalarForm, set: into(&s.replicas, parseCount)},
		{key: "election_timeout", form: scalarForm, set: into(&s.electionTimeout, parseDuration)},
		{key: "session_lease", form: scalarForm, set: into(&s.sessionLease, parseDuration)},
		{key: "cache_bytes", form: scalarForm, set: into(&s.cacheBytes, parseSize)},
		{key: "disk_reserve", form: scalarForm, set: into(&s.diskReserve, parseSize)},
		{key: "scrub_interval", form: scalarForm, set: into(&s.scrubInterval, parseDuration)},
		{key: "direct_writes", initial: "true", form: scalarForm, set: into(&s.directWrites, parseBool)},
		{key: "cluster_secret", set: into(&s.clusterSecret, parseText)},
		{key: "ha_clients", initial: "true", form: scalarForm, set: into(&s.haClients, parseBool)},
		{key: "zone", set: into(&s.zone, parseText)},
		{key: "priority", form: scalarForm, set: into(&s.priority, parseInteger)},
		{key: "address_list_behavior", set: into(&s.addressListBehavior, parseListBehavior)},
		{key: "repair_after", form: scalarForm, set: into(&s.repairAfter, parseDuration)},
		{key: "rebalance", initial: "true", form: scalarForm, set: into(&s.rebalance, parseBool)},
		{key: "max_connections", initial: "10000", form: scalarForm, set: into(&s.maxConnections, parseCount)},
		{key: "client_memory", form: scalarForm, set: into(&s.clientMemory, parseSize)},
		{key: "transaction_max_bytes", form: scalarForm, set: into(&s.transactionMaxBytes, parseSize)},
		{key: "transaction_memory", form: scalarForm, set: into(&s.transactionMemory, parseSize)},
		{key: "transaction_timeout", form: scalarForm, set: into(&s.transactionTimeout, parseDuration)},
		{key: "log_level", initial: "info", set: into(&s.logLevel, parseLogLevel)},

		{key: "admin_listen", set: into(&s.adminListen, parseHostPort)},
		{key: "openmq_login", initial: "basic", set: into(&s.digestLogin, parseIsDigest)},
		{key: "tls.certificate", form: pathForm, set: into(&s.tls.Certificate, parseText)},
		{key: "tls.key", form: pathForm, set: into(&s.tls.Key, parseText)},
		{key: "tls.client_ca", form: pathForm, set: into(&s.tls.ClientCA, parseText)},
		{key: "tls.client_auth", initial: "none", set: into(&s.tls.ClientAuth, port.ParseClientAuth)},
		{key: "tls.required", initial: "false", form: scalarForm, set: into(&s.tls.Required, parseBool)},
	}
}

func parseIsDigest(text string) (bool, error) {
	if digest := strings.EqualFold(text, "digest"); digest || strings.EqualFold(text, "basic") {
		return digest, nil
	}
	return false, fmt.Errorf("%q is not basic or digest", text)
}

func keysWithoutFlags() (keys []string) {
	for _, setting := range new(settings).table() {
		if setting.usage == "" {
			keys = append(keys, setting.key)
		}
	}
	return keys
}

func addSettingFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	for _, setting := range new(settings).table() {
		if setting.usage != "" {
			flags.String(setting.flag(), setting.initial, setting.usage)
		}
	}
	flags.String(configFlag, "", "TOML `FILE` of settings")
}

// loadSettings lays the file over the defaults, the variables over the file
// and the flags over the variables. A bad value is an error even if overridden.
func loadSettings(flags *pflag.FlagSet, getenv func(string) string) (*settings, error) {
	s := new(settings)
	table := s.table()
	for _, setting := range table {
		if setting.initial != "" {
			if err := setting.set(setting.initial); err != nil {
				return nil, err
			}
		}
	}
	if path := cmp.Or(flags.Lookup(configFlag).Value.String(), getenv(configVariable)); path != "" {
		file, err := readConfigFile(path, table)
		if err != nil {
			return nil, err
		}
		if s.declared = file.Config; len(file.expanded) > 0 {
			s.expanded = file.expanded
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
				return nil, usageErrorf("--%s: %w", flag.Name, err)
			}
		}
	}
	if s.expect == 0 {
		s.expect = 1
		if len(s.join) > 0 {
			s.expect = defaultExpect
		}
	}
	return s, nil
}
