//go:build interop

package interop

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/toolchain"
)

const (
	clientVersion = "6.5.1"
	stockSources  = "java/stock"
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
		if path := os.Getenv("IMQ_CLASSPATH"); path != "" {
			return toolchain.Compile(stockSources, path)
		}
		return stockOf(clientVersion)()
	})

	spring = stock.extend("Spring", "java/spring")

	// The scenarios for Qpid JMS are among the stock ones, so that one JVM has both clients.
	qpid      = stock.and(libraries("Qpid", "java/qpid"))
	qpidJavax = stockOf("5.1.4").and(libraries("Qpid-javax", "java/qpid-javax"))
	boot      = qpid.extend("Boot", "java/boot")

	// managed has Narayana, and the resource adapter.
	managed = stock.and(resourceAdapter).extend("Narayana", "java/managed")
)

// stockOf is the stock scenarios, with one release of the client.
func stockOf(version string) program {
	return sync.OnceValues(func() (string, error) {
		if err := toolchain.FindJDK(); err != nil {
			return "", err
		}
		var err error
		sources, jars := stockSources, []string{"imq.jar", "jms.jar"}
		if !strings.HasPrefix(version, "5.") {
			jars = append(jars, "jakarta.transaction-api.jar")
		} else if sources, err = forJavax(sources); err != nil {
			return "", err
		}
		client, err := openMQJars(version, jars...)
		if err != nil {
			return "", err
		}
		return toolchain.Compile(sources, client)
	})
}

// libraries are those that the POM in a folder names.
func libraries(name, folder string) program {
	return sync.OnceValues(func() (string, error) { return toolchain.Dependencies(name, filepath.Join(folder, "pom.xml")) })
}

// and adds another class path.
func (p program) and(more program) program {
	return func() (string, error) {
		first, err := p()
		if err != nil {
			return "", err
		}
		second, err := more()
		return toolchain.JoinPaths(first, second), err
	}
}

// extend adds a folder of sources, and the libraries that its POM names.
func (p program) extend(name, folder string) program {
	return sync.OnceValues(func() (string, error) {
		path, err := p.and(libraries(name, folder))()
		if err != nil {
			return "", err
		}
		return toolchain.Compile(folder, path)
	})
}

// with adds jars of OpenMQ that the client needs only for some features.
// IMQ_CLASSPATH, if it is set, must name them itself.
func (p program) with(jars ...string) program {
	return func() (string, error) {
		path, err := p()
		if err != nil || os.Getenv("IMQ_CLASSPATH") != "" {
			return path, err
		}
		more, err := openMQJars(clientVersion, jars...)
		return toolchain.JoinPaths(path, more), err
	}
}

// classPath skips the test if something that the program needs cannot be had.
func (p program) classPath(t testing.TB) string {
	t.Helper()
	path, err := p()
	toolchain.Require(t, err)
	return path
}

// openMQJars returns the class path of some jars of a release. They are copied
// apart, since a jar's manifest would bring in others that lie beside it.
func openMQJars(version string, jars ...string) (string, error) {
	home, err := toolchain.OpenMQHome(version)
	if err != nil {
		return "", err
	}
	return copyJars("openmq-"+version, os.DirFS(filepath.Join(home, "lib")), jars...)
}

func resourceAdapter() (string, error) {
	home, err := toolchain.OpenMQHome(clientVersion)
	if err != nil {
		return "", err
	}
	archive, err := zip.OpenReader(filepath.Join(home, "lib", "imqjmsra.rar"))
	if err != nil {
		return "", err
	}
	defer archive.Close()
	return copyJars("adapter-"+clientVersion, archive, "imqjmsra.jar", "imqbroker.jar", "imqjmx.jar")
}

func copyJars(name string, from fs.FS, jars ...string) (string, error) {
	dir, err := toolchain.Cached(name+"-"+strings.Join(jars, "-"), nil, func(dir string) error {
		return copyFiles(dir, from, jars, bytes.Clone)
	})
	return filepath.Join(dir, "*"), err
}

// forJavax returns a copy of a folder of sources that uses javax.jms in place of jakarta.jms.
func forJavax(folder string) (string, error) {
	sources, err := filepath.Glob(filepath.Join(folder, "*.java"))
	if err != nil {
		return "", err
	}
	return toolchain.Cached("javax", sources, func(dir string) error {
		return copyFiles(dir, os.DirFS("."), sources, func(text []byte) []byte {
			return bytes.ReplaceAll(text, []byte("jakarta.jms"), []byte("javax.jms"))
		})
	})
}

func copyFiles(dir string, from fs.FS, names []string, change func([]byte) []byte) error {
	for _, name := range names {
		data, err := fs.ReadFile(from, name)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(name)), change(data), 0o644); err != nil {
			return err
		}
	}
	return nil
}
