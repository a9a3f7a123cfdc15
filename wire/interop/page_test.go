//go:build interop

package interop

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// TestProgramsOfTheClientsPage runs those in Go and Java, changed only in their address.
func TestProgramsOfTheClientsPage(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/clients.md")
	harness.Check(t, err)
	pom, err := os.ReadFile("java/qpid/pom.xml")
	harness.Check(t, err)
	dependency := func(text []byte) []string {
		return strings.Fields(string(regexp.MustCompile("(?s)<dependency>.*</dependency>").Find(text)))
	}
	if !slices.Equal(dependency(page), dependency(pom)) {
		t.Errorf("the page names %s, and its program is run with %s", dependency(page), dependency(pom))
	}
	address := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0].Address
	java := func(p program) func(*testing.T) []string {
		return func(t *testing.T) []string {
			return []string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", p.classPath(t)}
		}
	}
	for _, language := range []struct {
		name, file string
		command    func(*testing.T) []string
	}{
		{"Go", "main.go", func(*testing.T) []string { return []string{"go", "run"} }},
		{"Java", "Hello.java", java(libraries("Qpid", "java/qpid"))},
		{"Spring", "Hello.java", java(spring.and(libraries("Qpid", "java/qpid")))},
		{"OpenMQ's Java client", "Hello.java", java(stock)},
	} {
		t.Run(language.name, func(t *testing.T) {
			found := regexp.MustCompile("(?s)\n## " + language.name + "\n.*?```(?:go|java)\n(.*?)```").FindSubmatch(page)
			if found == nil || !strings.Contains(string(found[1]), "localhost:7676") {
				t.Fatal("the page has no such program for localhost:7676")
			}
			path := filepath.Join(t.TempDir(), language.file)
			harness.Check(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(found[1]), "localhost:7676", address)), 0o600))
			args := append(language.command(t), path)
			ctx, cancel := context.WithTimeout(t.Context(), 2*wait.Timeout)
			defer cancel()
			var log strings.Builder
			command := exec.CommandContext(ctx, args[0], args[1:]...)
			command.Stderr = &log
			if output, err := command.Output(); err != nil || string(output) != "hello from "+language.name+"\n" {
				t.Errorf("printed %q and ended with %v:\n%s", output, err, &log)
			}
		})
	}
}
