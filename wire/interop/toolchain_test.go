//go:build interop

package interop

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/interop/toolchain"
)

const (
	clientVersion = "6.5.1"
	springPOM     = "java/spring/pom.xml"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A program is a folder of Java sources. Calling it compiles them, once, and
// returns the class path to run them with.
type program func() (string, error)

var (
	stock program = sync.OnceValues(func() (string, error) {
		if err := toolchain.FindJDK(); err != nil {
			return "", err
		}
		client, err := clientClassPath()
		if err != nil {
			return "", err
		}
		return toolchain.Compile("java/stock", client)
	})

	spring program = sync.OnceValues(func() (string, error) {
		base, err := stock()
		if err != nil {
			return "", err
		}
		libraries, err := toolchain.Dependencies("Spring", springPOM)
		if err != nil {
			return "", err
		}
		return toolchain.Compile("java/spring", toolchain.JoinPaths(base, libraries))
	})
)

// classPath skips the test if something that the program needs cannot be had.
func (p program) classPath(t testing.TB) string {
	t.Helper()
	path, err := p()
	toolchain.Require(t, err)
	return path
}

func clientClassPath() (string, error) {
	if path := os.Getenv("IMQ_CLASSPATH"); path != "" {
		return path, nil
	}
	dir, err := toolchain.Cached("openmq-client-"+clientVersion, func(dir string) error {
		artifact := "org.glassfish.mq:mq-distribution:" + clientVersion + ":zip"
		if err := toolchain.Maven("dependency:copy", "-Dartifact="+artifact, "-DoutputDirectory="+dir); err != nil {
			return fmt.Errorf("the OpenMQ client is %w; set IMQ_CLASSPATH to its jars: %w", toolchain.ErrUnavailable, err)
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
			path = toolchain.JoinPaths(path, filepath.Join(filepath.Dir(client), "extra", jar))
		}
		return path, err
	}
}
