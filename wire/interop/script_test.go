//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/toolchain"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// script is a client in a scripting language.
type script struct {
	name, interpreter string
	peer              string // the source of its end of the tests
	fence             string // what marks its code in a page of the manual
	// packages installs the client, once, and returns the folder.
	packages program
}

var (
	python = script{"Python", "python3", "python/peer.py", "python", sync.OnceValues(func() (string, error) {
		const requirements = "python/requirements.txt"
		return installPackages("pip", []string{requirements}, func(dir string) error {
			return toolchain.Run("python3", "-m", "pip", "install", "--quiet", "--no-deps", "--target", dir, "-r", requirements)
		}, "python3", "-m", "pip", "--version")
	})}

	nodeJS = script{"Node", "node", "node/peer.mjs", "js", sync.OnceValues(func() (string, error) {
		return installPackages("npm", []string{"node/package.json", "node/package-lock.json"}, func(dir string) error {
			if err := os.CopyFS(dir, os.DirFS("node")); err != nil {
				return err
			}
			return toolchain.Run("npm", "ci", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund")
		}, "npm", "--version")
	})}

	proton = script{"Proton", "python3", "python/amqp.py", "python", python.packages}
	rhea   = script{"rhea", "node", "node/amqp.mjs", "js", nodeJS.packages}
)

// installPackages caches what the manifests pin. probe is a command that works if the installer is there.
func installPackages(installer string, manifests []string, install func(dir string) error, probe ...string) (string, error) {
	if err := toolchain.Run(probe[0], probe[1:]...); err != nil {
		return "", fmt.Errorf("%s is %w: %w", installer, toolchain.ErrUnavailable, err)
	}
	return toolchain.Cached(installer, manifests, func(dir string) error {
		if err := install(dir); err != nil {
			return fmt.Errorf("the clients are %w from %s: %w", toolchain.ErrUnavailable, installer, err)
		}
		return nil
	})
}

// command returns what runs a program, which is ended if it outlives the test or its time-out.
func (s script) command(t *testing.T, source []byte, args ...string) *exec.Cmd {
	t.Helper()
	packages, dir := s.packages.classPath(t), t.TempDir()
	file := filepath.Join(dir, filepath.Base(s.peer))
	harness.Check(t, os.WriteFile(file, source, 0o644))
	// Node looks for a module's imports only in the folders above it.
	harness.Check(t, os.Symlink(filepath.Join(packages, "node_modules"), filepath.Join(dir, "node_modules")))
	ctx, cancel := context.WithTimeout(t.Context(), 2*wait.Timeout)
	t.Cleanup(cancel)
	command := exec.CommandContext(ctx, s.interpreter, append([]string{file}, args...)...)
	command.Env = append(os.Environ(), "PYTHONPATH="+packages)
	command.Stderr = t.Output()
	return command
}

func (s script) scenario(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	source, err := os.ReadFile(s.peer)
	harness.Check(t, err)
	return s.command(t, source, args...)
}

// fromPage returns the first program in the language on a page of the manual.
func (s script) fromPage(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	harness.Check(t, err)
	_, rest, _ := strings.Cut(string(text), "```"+s.fence+"\n")
	source, _, found := strings.Cut(rest, "```")
	if !found {
		t.Fatalf("%s has no program in %s", page, s.name)
	}
	return source
}
