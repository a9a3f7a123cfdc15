package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cmd/quorate/internal/tomlfile"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const everyTable = `auto_create = false

[tls]
certificate = "node.pem"

[variables]
region = "e\"u\n"

[[partition]]
name = "payments"
replicas = 5
allowed_nodes = ["a", "b"]
directory = "/fast"

[[queue]]
name = "orders.>"
max_bytes = "64MiB"
when_full = "BLOCK"
redelivery_multiplier = 1.5
compress = true
[queue.roles]
billing = ["read", "Write"]
audit = "read"

[[queue]]
name = "invoices"
aliases = ["a", "b"]
max_depth = 1_000

[[topic]]
name = "invoices"
roles = { nobody = [] }

[[provider]]
name = "east"
address = ["mq://a", "mq://b"]
user = "u"
password = "p"
options = { imqSSLIsHostTrusted = false, "javax.net.ssl.trustStore" = "/ca.pem" }

[[user]]
name = "ana"
roles = ["admin"]
`

func TestEveryTableIsReadHoweverTheFileWasSaved(t *testing.T) {
	want := api.Config{
		AutoCreate: new(false),
		Variables:  []api.Variable{{Name: "region", Value: "e\"u\n"}},
		Partitions: []api.NewPartition{{Name: "payments", Replicas: 5, AllowedNodes: []string{"a", "b"}, Directory: "/fast"}},
		Entries: []api.Entry{
			{Destination: "queue:orders.>", Settings: map[string]string{
				"max_bytes": "64MiB", "when_full": "BLOCK", "redelivery_multiplier": "1.5", "compress": "true", "roles": "billing=read+Write,audit=read",
			}},
			{Destination: "queue:invoices", Settings: map[string]string{"aliases": "a,b", "max_depth": "1000"}},
			{Destination: "topic:invoices", Settings: map[string]string{"roles": "nobody=none"}},
		},
		Providers: []api.Provider{{Name: "east", Remote: api.Remote{
			Address: "mq://a,mq://b", User: "u", Password: "p", Options: map[string]string{"imqSSLIsHostTrusted": "false", "javax.net.ssl.trustStore": "/ca.pem"},
		}}},
		Users: []api.NewUser{{Name: "ana", Roles: []string{"admin"}}},
	}
	for form, text := range map[string]string{
		"plain":                    everyTable,
		"BOM and CRLF":             "\ufeff" + strings.ReplaceAll(everyTable, "\n", "\r\n"),
		"as config show writes it": "tls.certificate = 'node.pem'\n" + written(t, want),
	} {
		path := writeFile(t, "q.toml", text)
		got, err := load(t, nil, "--config", path)
		if err != nil || !reflect.DeepEqual(got.Declared, want) || got.TLS.Certificate != filepath.Join(filepath.Dir(path), "node.pem") {
			t.Errorf("%s: got %+v, %v", form, got, err)
		}
	}
}

func TestPasswordFromAFile(t *testing.T) {
	text := fmt.Sprintf("[[user]]\nname = 'a'\npassword_file = %q", writeFile(t, "password", "p w\r\n"))
	if c, err := readConfig("q.toml", text); err != nil || c.Users[0].Password != "p w" {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestBadTableIsReportedWithItsLine(t *testing.T) {
	const first = "[[queue]]\nname = 'a'\n[[queue]]\nname = 'b'\n"
	for text, want := range map[string]string{
		first + "max_dept = 1":                            `5: unknown key "max_dept"; did you mean max_depth?`,
		first + "when_full = 'blok'":                      `5: when_full: "blok"`,
		first + "redelivery_limit = -1":                   `5: redelivery_limit:`,
		first + "ack_timeout = 30":                        `5: ack_timeout:`,
		first + "max_depth = [1]":                         `5: max_depth: must be`,
		first + "[queue.roles]\na = 'read'\nb = ['raed']": `7: roles: "raed"`,
		first + "log_level = 'warn'":                      `5: log_level: this key belongs at the top`,
		first + "dead_letter = 'b'":                       `3: queue "b": dead_letter`,
		first + "[[queue]]\nname = 'a'":                   `5: queue "a" is given twice`,
		first + "[[queue]]\nmax_depth = 1":                `5: this [[queue]] has no name`,
		first + "[[topic]]\nname = 'a*b'":                 `5: topic "a*b": topic name`,
		first + "[[queues]]":                              `5: unknown key "queues"; did you mean queue?`,
		"queue = [\n{name = 'a'},\n{nome = 'b'}]":         `3: unknown key "nome"; did you mean name?`,
		"\n[queue]\nname = 'a'":                           `2: queue: begin each with [[queue]]`,
		"[tls]\ncertifcate = 'a'":                         `2: unknown key "tls.certifcate"; did you mean tls.certificate?`,
		"[tls]\nclient_auth = 'always'":                   `2: tls.client_auth: "always"`,
		"\ntls = true":                                    `2: tls: must be a table`,
		"[[user]]\nname = 'a'\nrole = 'admin'":            `3: unknown key "role"; did you mean roles?`,
		"[[user]]\nname = 'a'\npassword = 1234567":        `3: password: must be a string`,
		"[[user]]\nname = 'a'\npassword_hash = 'hunter2'": `1: user "a": a password hash has the form`,
		"[[provider]]\nname = 'a'":                        `1: provider "a": address`,
		"[[provider]]\nname='a'\naddress='u:hunter2@b'":   `1: provider "a": address`,
		"[variables]\n'a b' = 'c'":                        `2: "a b" cannot name a variable`,
	} {
		_, err := readConfig("q.toml", text)
		if err == nil || !strings.HasPrefix(err.Error(), "q.toml:"+want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestMigrationPageHasEveryOldName(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/migration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range settings.Descriptors() {
		for known := range strings.SplitSeq(d.KnownAs, "; ") {
			if _, names, _ := strings.Cut(known, " "); known != "" && !strings.Contains(string(page), "| "+names+" | `"+d.Key+"` |") {
				t.Errorf("docs/migration.md does not map %s to %s", known, d.Key)
			}
		}
	}
}

func TestInvisibleMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"name = 'a'\rzone = 'b'": "CR alone", "\nname =\u00a0'a'": "no-break space", "\r\nname = “a”\r\n": "curly quotes",
	} {
		if _, err := readConfig("q.toml", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestOtherVariablesAreNotTheEnvironments(t *testing.T) {
	t.Setenv("TEST_PASSWORD", "p&q r")
	c, err := readConfig("q.toml", `
[[queue]]
name = "a"
push_to = "queue:a.${region}@east"
[[provider]]
name = "east"
address = "mq://localhost"
password = "$${TEST_PASSWORD}"
options = { imqKeyStorePassword = "${TEST_PASSWORD}" }
`)
	if err != nil {
		t.Fatal(err)
	}
	if p := c.Providers[0]; p.Password != "${TEST_PASSWORD}" || p.Options["imqKeyStorePassword"] != "p&q r" ||
		c.Entries[0].Settings["push_to"] != "queue:a.${region}@east" {
		t.Errorf("got %+v", c)
	}
	if again, err := readConfig("shown.toml", written(t, c)); err != nil || again.Providers[0].Password != "${TEST_PASSWORD}" {
		t.Errorf("as config show writes it: %+v, %v", again, err)
	}
}

func TestAMisreadTextIsNeverASecret(t *testing.T) {
	t.Parallel()
	if _, err := load(t, map[string]string{"QUORATE_CLUSTER_SECRET": "${THE_CLUSTER_SECRET}"}); err == nil || !strings.Contains(err.Error(), "did not replace") {
		t.Errorf("in a variable: %v", err)
	}
	for content, want := range map[string]string{
		"${ADMIN_PASSWORD}\n": "holds a variable's name", "\nsecret\n": "first line", "secret \r\n": "a space", "secret\r": "CR alone", "s\xe9cret\n": "not UTF-8",
	} {
		text := "[[user]]\nname = 'a'\npassword_file = " + strconv.Quote(writeFile(t, "password", content))
		if _, err := readConfig("q.toml", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a password file of %q: %v", content, err)
		}
	}
}

func TestWriteKeepsTheOrderOfSettingsAndGivesOptionsATable(t *testing.T) {
	t.Parallel()
	values := map[string]string{}
	for _, d := range settings.Descriptors() {
		values[d.Key] = "1"
	}
	text := written(t, api.Config{
		Entries:   []api.Entry{{Destination: "queue:q", Settings: values}},
		Providers: []api.Provider{{Name: "east", Remote: api.Remote{Options: map[string]string{"a": "1", "b": "2"}}}},
	})
	rest := text
	for _, d := range settings.Descriptors() {
		var found bool
		if _, rest, found = strings.Cut(rest, "\n"+d.Key+" = "); !found {
			t.Fatalf("%s is out of order in:\n%s", d.Key, text)
		}
	}
	if !strings.HasSuffix(text, "\n[provider.options]\na = \"1\"\nb = \"2\"\n") {
		t.Errorf("the options are not a table in:\n%s", text)
	}
}

// readConfig returns what a file's text declares for the whole cluster.
func readConfig(name, text string) (api.Config, error) {
	s := new(Settings)
	err := tomlfile.Parse(name, []byte(text), s.read)
	return s.Declared, err
}

func written(t *testing.T, c api.Config) string {
	t.Helper()
	var text strings.Builder
	if err := Write(&text, c); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestWrittenFileHasNoInvisibleCharacters(t *testing.T) {
	got := written(t, api.Config{Variables: []api.Variable{{Name: "v", Value: "a\u009b2J\u202e\"é"}}})
	if want := "\n[variables]\n" + `v = "a\U0000009B2J\U0000202E\"é"` + "\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
