// Package harness runs real quorate processes on loopback for tests and
// benchmarks.
//
// A test package that uses it declares
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
// No process outlives its test, even if the test binary is killed. A node that
// exits without being told to fails the test, and a failed test shows the end
// of every node's log. Calls that take or hold a testing.TB may call Fatal, so
// they belong on the test's own goroutine.
package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// binaryVariable names a ready-made binary to test, such as one built with -race.
const binaryVariable = "QUORATE_TEST_BINARY"

var (
	buildDir     string
	makeBuildDir = sync.OnceValues(func() (dir string, err error) {
		buildDir, err = os.MkdirTemp("", "quorate-build-")
		return buildDir, err
	})
	buildOnce = sync.OnceValues(func() (string, error) {
		if path := os.Getenv(binaryVariable); path != "" {
			return filepath.Abs(path)
		}
		return Build("quorate")
	})
)

// Main runs the tests and then removes the binary that they built.
func Main(m *testing.M) {
	m.Run()
	if buildDir != "" {
		_ = os.RemoveAll(buildDir) // a leftover in the temporary directory is harmless
	}
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Binary returns the path of the quorate binary, building it on the first call.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildOnce()
	Check(t, err)
	return path
}

// Build builds the binary under a name of its own, with further flags for `go build`. Main removes it.
func Build(name string, flags ...string) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	if err := dependOnSources(root); err != nil {
		return "", err
	}
	dir, err := makeBuildDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	// The same flags as `make build`, so that the two share the build cache.
	cmd := exec.Command("go", slices.Concat([]string{"build", "-trimpath", "-buildvcs=false", "-o", path}, flags, []string{"./cmd/quorate"})...)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build quorate: %w\n%s", err, output)
	}
	return path, nil
}

// dependOnSources reads every source directory. `go test` reuses a result
// unless an import or a file that the test looked at has changed, and process
// tests do not import the broker.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil || !entry.IsDir() || path == root {
			return err
		}
		if name := entry.Name(); strings.HasPrefix(name, ".") || strings.HasPrefix(name, "quorate-") {
			return filepath.SkipDir
		}
		return nil
	})
}

// ModuleRoot returns the directory of Quorate's module, also to the tests of a module that is nested in it.
func ModuleRoot() (string, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/quoratemq/quorate").Output()
	if err != nil {
		return "", fmt.Errorf("find the module with go list: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
}

// Edit replaces text that stands exactly once in a source file, which is named from the module's root.
type Edit struct{ File, Old, New string }

// Overlay returns the flag with which Build compiles edited copies of files. The sources stay as they are.
func Overlay(t testing.TB, edits ...Edit) string {
	t.Helper()
	root, err := ModuleRoot()
	Check(t, err)
	dir, copies := t.TempDir(), map[string]string{}
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		Check(t, os.WriteFile(path, data, 0o600))
		return path
	}
	for i, edit := range edits {
		path := filepath.Join(root, edit.File)
		if copies[path] != "" {
			t.Fatalf("%s has two edits", edit.File)
		}
		source, err := os.ReadFile(path)
		if err != nil || strings.Count(string(source), edit.Old) != 1 {
			t.Fatalf("%s must hold %q once (%v)", edit.File, edit.Old, err)
		}
		copies[path] = write(strconv.Itoa(i)+".go", []byte(strings.Replace(string(source), edit.Old, edit.New, 1)))
	}
	mapping, _ := json.Marshal(map[string]map[string]string{"Replace": copies}) // strings always encode
	return "-overlay=" + write("overlay.json", mapping)
}
