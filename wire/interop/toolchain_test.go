//go:build interop

package interop

import (
	"archive/zip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

const (
	clientVersion = "6.5.1"
	cacheDir      = "../../.tools/interop"
	springPOM     = "java/spring/pom.xml"
)

// errUnavailable marks what this machine lacks, as opposed to what is broken.
var errUnavailable = errors.New("unavailable")

func TestMain(m *testing.M) { harness.Main(m) }

// A program is a folder of Java sources. Calling it compiles them, once, and
// returns the class path to run them with.
type program func() (string, error)

var (
	stock program = sync.OnceValues(func() (string, error) {
		for _, tool := range []string{"java", "javac"} {
			if _, err := exec.LookPath(tool); err != nil {
				return "", fmt.Errorf("a JDK is %w: %w", errUnavailable, err)
			}
		}
		client, err := clientClassPath()
		if err != nil {
			return "", err
		}
		return compile("java/stock", client)
	})

	spring program = sync.OnceValues(func() (string, error) {
		base, err := stock()
		if err != nil {
			return "", err
		}
		libraries, err := springClassPath()
		if err != nil {
			return "", err
		}
		return compile("java/spring", joinPaths(base, libraries))
	})
)

// classPath skips the test if something that the program needs cannot be had.
func (p program) classPath(t testing.TB) string {
	t.Helper()
	path, err := p()
	if errors.Is(err, errUnavailable) {
		t.Skipf("*** SKIPPED, NOTHING WAS TESTED *** %v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	return path
}

func joinPaths(paths ...string) string { return strings.Join(paths, string(os.PathListSeparator)) }

func clientClassPath() (string, error) {
	if path := os.Getenv("IMQ_CLASSPATH"); path != "" {
		return path, nil
	}
	dir, err := cached("openmq-client-"+clientVersion, func(dir string) error {
		artifact := "org.glassfish.mq:mq-distribution:" + clientVersion + ":zip"
		if err := maven("dependency:copy", "-Dartifact="+artifact, "-DoutputDirectory="+dir); err != nil {
			return fmt.Errorf("the OpenMQ client is %w; set IMQ_CLASSPATH to its jars: %w", errUnavailable, err)
		}
		return extractClient(filepath.Join(dir, "mq-distribution-"+clientVersion+".zip"), dir)
	})
	return filepath.Join(dir, "*"), err
}

func extractClient(distribution, dir string) error {
	archive, err := zip.OpenReader(distribution)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := os.Mkdir(filepath.Join(dir, "extra"), 0o755); err != nil {
		return err
	}
	for _, jar := range []string{
		"imq.jar", "jms.jar", "jakarta.transaction-api.jar",
		"extra/imqutil.jar", "extra/imqbroker.jar", "extra/tyrus-standalone-client.jar",
	} {
		data, err := fs.ReadFile(archive, "mq/lib/"+filepath.Base(jar))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, jar), data, 0o644); err != nil {
			return err
		}
	}
	return os.Remove(distribution)
}

// with adds jars of OpenMQ that the client needs only for some features.
// IMQ_CLASSPATH, if it is set, must name them itself.
func (p program) with(jars ...string) program {
	return func() (string, error) {
		path, err := p()
		if err != nil || os.Getenv("IMQ_CLASSPATH") != "" {
			return path, err
		}
		client, err := clientClassPath()
		for _, jar := range jars {
			path = joinPaths(path, filepath.Join(filepath.Dir(client), "extra", jar))
		}
		return path, err
	}
}

func springClassPath() (string, error) {
	version, err := digest("", springPOM)
	if err != nil {
		return "", err
	}
	dir, err := cached("spring-"+version, func(dir string) error {
		if err := maven("-f", springPOM, "dependency:copy-dependencies", "-DoutputDirectory="+dir); err != nil {
			return fmt.Errorf("the Spring libraries are %w: %w", errUnavailable, err)
		}
		return nil
	})
	return filepath.Join(dir, "*"), err
}

func compile(sourceDir, classPath string) (string, error) {
	sources, err := filepath.Glob(filepath.Join(sourceDir, "*.java"))
	if err != nil {
		return "", err
	}
	version, err := digest(classPath, sources...)
	if err != nil {
		return "", err
	}
	dir, err := cached("classes-"+version, func(dir string) error {
		return runTool("javac", append([]string{"--release", "17", "-encoding", "UTF-8", "-cp", classPath, "-d", dir}, sources...)...)
	})
	return joinPaths(dir, classPath), err
}

func digest(salt string, files ...string) (string, error) {
	all := []byte(salt)
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		all = append(all, data...)
	}
	return fmt.Sprintf("%.6x", sha256.Sum256(all)), nil
}

// cached returns a folder that fill has filled, in this run or an earlier one.
// The folder appears whole or not at all.
func cached(name string, fill func(dir string) error) (string, error) {
	dir, err := filepath.Abs(filepath.Join(cacheDir, name))
	if err != nil {
		return "", err
	}
	if exists(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(cacheDir, 0o755); err != nil {
		return "", err
	}
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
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

func maven(args ...string) error {
	return runTool("mvn", append([]string{"--quiet", "--batch-mode"}, args...)...)
}

func runTool(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}
