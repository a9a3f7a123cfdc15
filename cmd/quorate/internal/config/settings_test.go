package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/wire/server"
	"github.com/quoratemq/quorate/wire/session"
)

const everyKey = `# Every key.
name = "a"
data = "/var/lib/quorate"
listen = "0.0.0.0:1"
cluster = "[::]:2"
advertise = "a.example:3"
cluster_advertise = "a.example:4"
join = [
  "a.example:4",
  "b.example:4",
]
expect = 5
partitions = 1_2
replicas = 5
election_timeout = "750ms"
session_lease = "1m"
cache_bytes = "64MiB"
direct_writes = false
cluster_secret = "open sesame"
ha_clients = false
log_level = "DEBUG"
zone = "east"
priority = -2
address_list_behavior = "random"
repair_after = "90s"
rebalance = false
max_connections = 50
`

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, env map[string]string, args ...string) (*Settings, error) {
	t.Helper()
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return Load(flags, func(name string) string { return env[name] })
}

func TestDefaultsAreOneNodeOnLoopback(t *testing.T) {
	want := &Settings{LogLevel: hclog.Info, Config: server.Config{
		Listen:  "127.0.0.1:7676",
		Cluster: cluster.Config{DataDir: "quorate-data", Listen: "127.0.0.1:7677", Expect: 1},
		Session: session.Config{MaxConnections: 10_000},
	}}
	if got, err := load(t, nil); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := load(t, nil, "--join", "a:1, b:1"); err != nil || got.Cluster.Expect != 3 || len(got.Cluster.Join) != 2 {
		t.Errorf("with --join: got %+v, %v", got, err)
	}
}

func TestEveryKeyIsReadHoweverTheFileWasSaved(t *testing.T) {
	want := &Settings{LogLevel: hclog.Debug, Config: server.Config{
		Listen: "0.0.0.0:1", DisableHA: true,
		Cluster: cluster.Config{
			Name: "a", DataDir: "/var/lib/quorate", Listen: "[::]:2", ClientAddress: "a.example:3", Advertise: "a.example:4",
			Join: []string{"a.example:4", "b.example:4"}, Expect: 5, Partitions: 12, Replicas: 5,
			ElectionTimeout: 750 * time.Millisecond, SessionLease: time.Minute, CacheBytes: 64 << 20, CachedWrites: true, Secret: "open sesame",
			Zone: "east", Priority: -2, AddressListBehavior: "RANDOM", RepairAfter: 90 * time.Second, NoRebalance: true,
		},
		Session: session.Config{MaxConnections: 50},
	}}
	for form, text := range map[string]string{
		"plain":        everyKey,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(everyKey, "\n", "\r\n"),
		"unterminated": strings.TrimSpace(everyKey),
	} {
		got, err := load(t, nil, "--config", writeFile(t, "q.toml", text))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", form, got, err)
		}
	}
}

func TestDataInAFileIsRelativeToThatFile(t *testing.T) {
	path := writeFile(t, "q.toml", `data = "here"`)
	got, err := load(t, map[string]string{FileVariable: path})
	if err != nil || got.Cluster.DataDir != filepath.Join(filepath.Dir(path), "here") {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadFileIsReportedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"name = 'a'\n\ncolour = 'red'":      `q.toml:3: unknown key "colour"; did you mean`,
		"\r\nelectionTimeout = '1s'\r\n":    `q.toml:2: unknown key "electionTimeout"; did you mean election_timeout?`,
		"\n[cluster]\nname = 'a'":           `q.toml:2: cluster: must be a string`,
		"\nname = a":                        `q.toml:2: not valid TOML`,
		"name = 'a'\nname = 'b'":            `q.toml:2: not valid TOML`,
		"\nname = ''":                       `q.toml:2: name: must not be empty`,
		"\nlisten = 7676":                   `q.toml:2: listen: must be a string`,
		"\nlisten = 'localhost'":            `q.toml:2: listen: "localhost" is not HOST:PORT`,
		"\nlisten = 'a:70000'":              `q.toml:2: listen: the port of`,
		"\nadvertise = '0.0.0.0:1'":         `q.toml:2: advertise: "0.0.0.0:1" names no host`,
		"\njoin = ['a:1', 2]":               `q.toml:2: join: every item`,
		"\njoin = 'mq://a:1'":               `q.toml:2: join: "mq://a:1" is not HOST:PORT`,
		"\nreplicas = 0":                    `q.toml:2: replicas: "0" is not a whole number`,
		"\nreplicas = 2.5":                  `q.toml:2: replicas: must be a whole number`,
		"\nsession_lease = 30":              `q.toml:2: session_lease: "30" is not a positive duration with a unit`,
		"\ncache_bytes = '64M'":             `q.toml:2: cache_bytes: "64M" is not a positive size`,
		"\ncache_bytes = '9999999999TiB'":   `q.toml:2: cache_bytes:`,
		"\nha_clients = 'yes'":              `q.toml:2: ha_clients: "yes" is neither`,
		"\nlog_level = 'loud'":              `q.toml:2: log_level: "loud" is not one of`,
		"\xff\xfen\x00a\x00m\x00e\x00=\x00": `q.toml:1: the file is UTF-16`,
	} {
		if _, err := readConfig("q.toml", text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestBadVariableIsNamed(t *testing.T) {
	_, err := load(t, map[string]string{"QUORATE_CACHE_BYTES": "lots"})
	if err == nil || !strings.HasPrefix(err.Error(), `QUORATE_CACHE_BYTES: "lots"`) {
		t.Errorf("got %v", err)
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	t.Setenv("CLUSTER_SECRET", "the same long random text")
	page, err := os.ReadFile("../../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	nodeKeys, _, _ := strings.Cut(string(page), "\n## What the cluster shares")
	defaults := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z_.]+)` \\| ([^|]*) \\|").FindAllStringSubmatch(nodeKeys, -1) {
		defaults[row[1]] = strings.Trim(row[2], "`\"")
	}
	for _, setting := range new(Settings).table() {
		if given, ok := defaults[setting.key]; !ok || setting.initial != "" && given != setting.initial {
			t.Errorf("docs/configuration.md has no row for %s with the default %q", setting.key, setting.initial)
		}
		delete(defaults, setting.key)
	}
	if len(defaults) > 0 {
		t.Errorf("docs/configuration.md has rows for keys that do not exist: %v", defaults)
	}
	for _, example := range regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllSubmatch(page, -1) {
		if _, err := readConfig("the example", string(example[1])); err != nil {
			t.Error(err)
		}
	}
}

func FuzzConfigFile(f *testing.F) {
	f.Add([]byte(everyKey))
	f.Add([]byte(everyTable))
	f.Add([]byte("name.first = 1\n[[join]]\n\"\" = {a = 1}"))
	located := regexp.MustCompile(`^q\.toml:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		if _, err := readConfig("q.toml", string(data)); err != nil && !located.MatchString(err.Error()) {
			t.Errorf("no file and line in %q", err)
		}
	})
}
