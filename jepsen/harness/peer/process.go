//go:build linux

package peer

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

// Spawn starts a process, which is killed with its children when the test ends. A failed test shows the end of its output.
func Spawn(t testing.TB, dir string, env []string, program string, args ...string) *harness.Process {
	t.Helper()
	p := harness.Spawn(t, harness.Command{Binary: program, Args: args, Env: env, Dir: dir, Stdin: strings.NewReader(""), Group: true})
	t.Cleanup(func() {
		if text := p.Output(); t.Failed() {
			t.Logf("%s:\n%s", filepath.Base(program), text[max(len(text)-2000, 0):])
		}
	})
	return p
}

// Find returns the program that a variable names, or else the one on the PATH.
func Find(variable, name string) (string, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv(variable), name))
	if err != nil {
		return "", fmt.Errorf("%w; put it on the PATH or name it in %s", err, variable)
	}
	return filepath.Abs(path)
}
