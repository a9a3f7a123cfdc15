// Package toolchain fetches and compiles what the interoperability tests need,
// and keeps it under .tools/interop. Only tests import it.
package toolchain

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/skip"
)

// ErrUnavailable marks what this machine lacks, as opposed to what is broken.
var ErrUnavailable = errors.New("unavailable")

// Require calls skip.Unavailable if err is ErrUnavailable, and fails the test on any other error.
func Require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrUnavailable) {
		skip.Unavailable(t, err)
	} else if err != nil {
		t.Fatal(err)
	}
}

// FindJDK returns ErrUnavailable unless java and javac are on the PATH.
func FindJDK() error {
	for _, tool := range []string{"java", "javac"} {
		if _, err := exec.LookPath(tool); err != nil {
			return fmt.Errorf("a JDK is %w: %w", ErrUnavailable, err)
		}
	}
	return nil
}

// JoinPaths makes a class path.
func JoinPaths(paths ...string) string { return strings.Join(paths, string(os.PathListSeparator)) }

// Dependencies returns the class path of the libraries that a POM names. name labels them in the cache and in errors.
func Dependencies(name, pom string) (string, error) {
	dir, err := Cached(strings.ToLower(name), []string{pom}, func(dir string) error {
		if err := Maven("-f", pom, "dependency:copy-dependencies", "-DoutputDirectory="+dir); err != nil {
			return fmt.Errorf("the %s libraries are %w: %w", name, ErrUnavailable, err)
		}
		return nil
	})
	return filepath.Join(dir, "*"), err
}

// Compile compiles a folder of Java sources, and returns the class path to run them with.
func Compile(sourceDir, classPath string) (string, error) {
	sources, err := filepath.Glob(filepath.Join(sourceDir, "*.java"))
	if err != nil {
		return "", err
	}
	dir, err := Cached("classes-"+digest([]byte(classPath)), sources, func(dir string) error {
		return Run("javac", append([]string{"--release", "17", "-encoding", "UTF-8", "-cp", classPath, "-d", dir}, sources...)...)
	})
	return JoinPaths(dir, classPath), err
}

func digest(data []byte) string { return fmt.Sprintf("%.6x", sha256.Sum256(data)) }

var cacheDir = sync.OnceValues(func() (string, error) {
	root, err := harness.ModuleRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, ".tools", "interop")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir) // npm ci fails in a folder whose path has a symbolic link
})

// Cached returns a folder that fill has filled, in this run or an earlier one. It is
// filled anew if one of the input files has changed. The folder appears whole or not at all.
func Cached(name string, inputs []string, fill func(dir string) error) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	var contents []byte
	for _, file := range inputs {
		data, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		contents = append(contents, data...)
	}
	if len(inputs) > 0 {
		name += "-" + digest(contents)
	}
	dir := filepath.Join(cache, name)
	if exists(dir) {
		return dir, nil
	}
	partial, err := os.MkdirTemp(cache, "partial-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	if err := fill(partial); err != nil {
		return "", err
	}
	if err := os.Rename(partial, dir); err != nil && !exists(dir) {
		return "", err
	}
	return dir, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Maven runs mvn.
func Maven(args ...string) error {
	return Run("mvn", append([]string{"--quiet", "--batch-mode"}, args...)...)
}

// Run runs a program. If it fails, the error has its output.
func Run(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}
