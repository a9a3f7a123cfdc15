package client_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/wire/client"
)

var propertiesSamples = map[string]map[string]string{
	"a=1\nb:2\nc 3\nd\t = \f4 \n e\nf==5\ng : : 6": {"a": "1", "b": "2", "c": "3", "d": "4 ", "e": "", "f": "=5", "g": ": 6"},
	"#a=1\\\nb=2 # too\n  !c=3\n\n \t\nb2=\\#":     {"b": "2 # too", "b2": "#"},
	"a=1\r\nb=2\rc=3\r\n":                          {"a": "1", "b": "2", "c": "3"},
	"a=x,\\\r\n    y,\\\n  #z\nb=\\\\\nc=\\":       {"a": "x,y,#z", "b": `\`, "c": ""},
	"a=\\\n\nb=1\n\\\n#c":                          {"a": "", "b": "1"},
	`a\ b\=c\:d=\ \t\n\r\f\q`:                      {"a b=c:d": " \t\n\r\fq"},
	`a=mq\://h\:1 \u00e9\uD83D\uDE00`:              {"a": "mq://h:1 é😀"},
	"a=1\na=2":                                     {"a": "2"},
	"\ufeffa=é":                                    {"a": "é"},
	"a=\xe9":                                       {"a": "é"},
	"\xff\xfea\x00=\x00\xe9\x00\r\x00\n\x00":       {"a": "é"},
	"\xfe\xff\x00a\x00=\x00\xe9":                   {"a": "é"},
}

func TestReadProperties(t *testing.T) {
	for text, want := range propertiesSamples {
		if got := must(client.ReadProperties(strings.NewReader(text))); !maps.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	for text, want := range map[string]string{
		"\n\na=C:\\users\\ann": `line 3: \u needs four`, `a=\u12`: "line 1", `a=\u+123`: "line 1", strings.Repeat("#", 1<<20+1): "larger than 1 MiB",
	} {
		_, err := client.ReadProperties(strings.NewReader(text))
		if wantError(t, err, client.ErrInvalid); !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %q, want %q", text, err, want)
		}
	}
}

func TestPropertiesFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mq.properties")
	write := func(text string) { check(os.WriteFile(path, []byte(text), 0o600)) }
	write("\ufeff# nodes\r\nimqAddressList = mq\\://a\\:1, \\\r\n  b\r\nimqDefaultUsername: ann\r\n")
	s := must(client.ResolveSettings("", client.WithPropertiesFile(path), with("imqDefaultUsername=bob")))
	equal(t, "settings", fmt.Sprint(s.Addresses, s.User), "[mq://a:1/jms mq://b:7676/jms]bob")

	write("imqPingInterval=soon")
	_, err := client.ResolveSettings("", client.WithPropertiesFile(path))
	if wantError(t, err, client.ErrInvalid); !strings.Contains(err.Error(), path+": invalid: connection property imqPingInterval") {
		t.Errorf("got %q", err)
	}
	_, err = client.ResolveSettings("", client.WithPropertiesFile(path+".missing"))
	wantError(t, err, client.ErrInvalid, os.ErrNotExist)
}

func TestEveryPropertyIsDocumented(t *testing.T) {
	page := string(must(os.ReadFile("../../docs/go-client.md")))
	for _, name := range client.PropertyNames() {
		if !strings.Contains(page, "`"+name+"`") {
			t.Errorf("docs/go-client.md lacks %s", name)
		}
	}
}

func escaped(text string) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		fmt.Fprintf(&out, `\u%04x`, unit)
	}
	return out.String()
}

func FuzzReadProperties(f *testing.F) {
	for text := range propertiesSamples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		allocation.Bound(t, allocation.Usual)
		properties, err := client.ReadProperties(strings.NewReader(text))
		if err != nil || len(text) > 100_000 {
			return
		}
		var written strings.Builder
		for name, value := range properties {
			if !utf8.ValidString(name + value) {
				t.Fatalf("read %q=%q", name, value)
			}
			fmt.Fprintf(&written, "%s=%s\n", escaped(name), escaped(value))
		}
		if again, err := client.ReadProperties(strings.NewReader(written.String())); err != nil || !maps.Equal(again, properties) {
			t.Fatalf("%q became %q, %v", properties, again, err)
		}
	})
}

func FuzzPropertyValues(f *testing.F) {
	names := slices.DeleteFunc(client.PropertyNames(), func(name string) bool { return strings.HasSuffix(name, "Store") }) // these open files
	for i, value := range []string{"true", "-1", "9223372036854775807", "[::1]", "http://h/p?q"} {
		f.Add(uint8(7*i), value)
	}
	f.Fuzz(func(t *testing.T, pick uint8, value string) {
		allocation.Bound(t, allocation.Usual)
		name := names[int(pick)%len(names)]
		if _, err := client.ResolveSettings("", client.WithProperties(map[string]string{name: value})); err != nil && !strings.Contains(err.Error(), name) {
			t.Fatalf("%s=%q: %v", name, value, err)
		}
	})
}
