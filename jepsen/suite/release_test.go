package suite

import (
	"bytes"
	"os"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/storage/vfs/faulty"
)

// Even a stripped binary names its functions, with their packages.
func checkHooks(t *testing.T, binary string, want bool) {
	t.Helper()
	data, err := os.ReadFile(binary)
	if err != nil {
		t.Fatal(err)
	}
	for _, trace := range []string{faulty.Variable, "storage/vfs/faulty", "/faults.go"} {
		if bytes.Contains(data, []byte(trace)) != want {
			t.Errorf("%s contains %q: want %v", binary, trace, want)
		}
	}
}

// Every campaign checks the opposite of its own binary, which shows that this can fail.
func TestReleaseBinaryHasNoFaultHooks(t *testing.T) { checkHooks(t, harness.Binary(t), false) }
