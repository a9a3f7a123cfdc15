package connect

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestFlagsOverrideVariablesAndTheConnectionFile(t *testing.T) {
	file := writeFile(t, "mq.properties", "imqAddressList=file\r\nimqDefaultUsername=file\r\nimqDefaultPassword=file\r\n")
	for _, test := range []struct{ variables, flags, want string }{
		{"", "", "localhost guest guest"},
		{"", "--connection-file " + file, "file file file"},
		{"QUORATE_CONNECTION_FILE=" + file + " QUORATE_USER=env", "", "file env file"},
		{"QUORATE_ADDRESS=env QUORATE_PASSWORD=env", "--connection-file " + file, "env file env"},
		{"QUORATE_ADDRESS=env QUORATE_USER=env", "--connection imqAddressList=a,b --connection imqDefaultUsername=k=v", "a k=v guest"},
		{"QUORATE_ADDRESS=bad:: QUORATE_PASSWORD=env", "--address flag --user flag --password-file " + writeFile(t, "secret", "\ufeffflag\r\n"), "flag flag flag"},
		{"", "--connection imqBrokerHostName=old", "old guest guest"},
		{"", "--connection imqAckTimout=1", `--connection: invalid: unknown connection property "imqAckTimout"; did you mean imqAckTimeout?`},
		{"", "--connection imqAckTimeout", `--connection "imqAckTimeout" is not NAME=VALUE`},
		{"", "--tls-key key.pem", "--tls-key needs --tls-cert"},
	} {
		for _, name := range []string{AddressVariable, UserVariable, PasswordVariable, authorityVariable, connectionFileVariable} {
			t.Setenv(name, "")
		}
		for pair := range strings.FieldsSeq(test.variables) {
			name, value, _ := strings.Cut(pair, "=")
			t.Setenv(name, value)
		}
		var a Flags
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		a.Register(flags)
		if err := flags.Parse(strings.Fields(test.flags)); err != nil {
			t.Fatal(err)
		}
		s, err := a.settings()
		got := fmt.Sprint(err)
		if err == nil {
			got = s.Addresses[0].Host + " " + s.User + " " + s.Password()
		}
		if got != test.want {
			t.Errorf("%s %s: got %q, want %q", test.variables, test.flags, got, test.want)
		}
	}
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
