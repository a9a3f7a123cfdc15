package listen

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/cmd/quorate/internal/tomlfile"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func readListenText(t *testing.T, text string) (*listenPlan, error) {
	path, plan := filepath.Join(t.TempDir(), "l.toml"), newPlan()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := tomlfile.Read(path, plan.read); err != nil {
		return nil, err
	}
	return plan, plan.check()
}

func TestListenFileOfTheManual(t *testing.T) {
	t.Setenv("SHOP_PASSWORD", "secret")
	t.Setenv("AUDIT_TOKEN", "secret")
	page, err := os.ReadFile("../../../../docs/listener.md")
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(page), "```toml\n")
	text, _, _ = strings.Cut(text, "```")
	plan, err := readListenText(t, text+"session_reap_time = '1m'\nsession_unused_timeout = '-1s'\n")
	if err != nil {
		t.Fatal(err)
	}
	if want := (poolSettings{4, 2, time.Minute, time.Minute, -time.Second}); plan.pool != want {
		t.Errorf("the pool is %+v, want %+v", plan.pool, want)
	}
	orders, audit := plan.listeners[0], plan.listeners[1]
	if orders.config.MaxWorkers != 8 || orders.config.HandlerTimeout != 0 || audit.config.HandlerTimeout != time.Minute ||
		audit.headers.Get("Authorization") == "" || plan.factories["shop"].properties["imqAddressList"] != "node1,node2,node3" {
		t.Errorf("read %+v, %+v and %+v", orders, audit, plan.factories)
	}
}

func TestListenFileFaults(t *testing.T) {
	const entry = "[[listener]]\ndestination = 'q'\nexec = 'cat'\n"
	for text, want := range map[string]string{
		"\n[factory.a\n":                               "l.toml:2: not valid TOML",
		"\xff\xfe[\x00":                                "UTF-16",
		"[listener]\ndestination = 'q'":                "[[listener]]",
		"[factory]\nimqAddressList = 'a'":              "must be a table",
		"[factory.a]\nimqAdressList = 'a'":             "l.toml:1: invalid: unknown connection property",
		"[factory.a]\njavax.net.ssl.trustStore = 'ca'": "in quotes",
		"[pool]\nconnections = 0":                      "l.toml:2: connections",
		"[pool]\nsize = 1\n[factory.a]\nb = 1":         `l.toml:3: invalid: unknown connection property "b"`,
		"[pool]\nsize = 1":                             `unknown key "size"`,
		"[[listener]]\nexec = 'cat'":                   "needs a destination",
		entry + entry:                                  "l.toml:4: another listener",
		entry + "handler_timeout = 5":                  "with a unit",
		entry + "selector = ['a']":                     "selector: must be",
		entry + "factory = 'b'":                        `no factory "b"`,
		entry + "acknowledgement = 'client'":           "cannot acknowledge by itself",
		entry + "header = \"A: b\\r\\nC: d\"":          "on one line",
	} {
		if _, err := readListenText(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzListenFile(f *testing.F) {
	f.Add("[pool]\nconnections = 2\nunused_timeout = '1m'\n[factory.f]\nimqAddressList = ['a:1', 'b:2']\n")
	f.Add("[[listener]]\ndestination = 'q'\nexec = 'cat'\nworkers = 2\nmax_output = '1MiB'\nstopped = true\n")
	f.Add("[[listener]]\ndestination = 'jms:/q'\npost = 'http://h/p'\nheader = ['A: b']\nhandler_timeout = '1s'\n")
	f.Fuzz(func(t *testing.T, text string) {
		allocation.Bound(t, allocation.Usual)
		if strings.Contains(text, "Store") {
			t.Skip("these properties open files")
		}
		err := tomlfile.Parse("l.toml", []byte(text), newPlan().read)
		if err != nil && !strings.HasPrefix(err.Error(), "l.toml:") {
			t.Errorf("no file in %q", err)
		}
	})
}

func TestVariablesAreExpandedExceptInCommands(t *testing.T) {
	t.Setenv("TEST_PASSWORD", "p&q r")
	plan, err := readListenText(t, `
[factory.default]
imqDefaultPassword = "${TEST_PASSWORD}"
imqConfiguredClientID = "${u}app"
[[listener]]
destination = "jms:/a?transport.jms.Password=${TEST_PASSWORD}&transport.jms.DurableSubscriberClientID=${u}app"
exec = "echo ${JMS_TYPE}"
[[listener]]
destination = "b"
post = "http://localhost/hook"
header = ["Authorization: Bearer ${TEST_PASSWORD}"]
`)
	if err != nil {
		t.Fatal(err)
	}
	factory := plan.factories["default"].properties
	got := []string{
		factory["imqDefaultPassword"], factory["imqConfiguredClientID"], plan.listeners[0].config.Properties["imqDefaultPassword"],
		plan.listeners[0].exec, plan.listeners[1].headers.Get("Authorization"), plan.listeners[0].config.ClientID,
	}
	if strings.Join(got, "|") != "p&q r|${u}app|p&q r|echo ${JMS_TYPE}|Bearer p&q r|${u}app" {
		t.Errorf("the listeners' file gives %q", got)
	}
}
