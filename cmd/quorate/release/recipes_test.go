//go:build release

package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

func TestUnitKeepsRestartingAndCanWriteAPartitionsDirectory(t *testing.T) {
	unit := read(t, inCheckout(t, "docs/deploy/quorate.service"))
	// systemd ignores the limit in any other section.
	if head, _, _ := strings.Cut(unit, "[Service]"); !strings.Contains(head, "\nStartLimitIntervalSec=0\n") || !strings.Contains(unit, "\nRestart=on-failure\n") {
		t.Error("systemd gives up after five quick failures")
	}
	readOnly := regexp.MustCompile(`(?m)^(ProtectSystem=strict|(ProtectHome|DynamicUser|ReadOnlyPaths|InaccessiblePaths|RootDirectory)=.*)`)
	if setting := readOnly.FindString(unit); setting != "" {
		t.Errorf("%s keeps the node from writing to a partition's directory", setting)
	}
	if _, err := exec.LookPath("systemd-analyze"); err == nil {
		path := filepath.Join(t.TempDir(), "quorate.service")
		check(t, os.WriteFile(path, []byte(strings.ReplaceAll(unit, "/usr/local/bin/quorate", harness.Binary(t))), 0o644))
		if out, err := exec.CommandContext(t.Context(), "systemd-analyze", "verify", path).CombinedOutput(); err != nil || strings.Contains(string(out), "quorate.service") {
			t.Errorf("systemd-analyze verify: %v: %s", err, out)
		}
	}
}

// With on-failure, Docker would leave the nodes down after the host has restarted.
func TestContainersComeBackWithTheirHost(t *testing.T) {
	if !strings.Contains(read(t, inCheckout(t, "docs/deploy/compose.yaml")), "  restart: unless-stopped\n") {
		t.Error("compose.yaml has another restart policy")
	}
}
