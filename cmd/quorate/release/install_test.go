//go:build release

package release

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

const module = "github.com/quoratemq/quorate"

func TestMain(m *testing.M) { harness.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func inCheckout(t *testing.T, path string) string {
	root, err := harness.ModuleRoot()
	check(t, err)
	return filepath.Join(root, path)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

// run returns the standard output of a command that must succeed.
func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	r := harness.Spawn(t, harness.Command{Binary: command[0], Args: command[1:], Dir: dir, Stdin: strings.NewReader("")}).Wait()
	if r.Code != 0 {
		t.Fatalf("%q: %+v", command, r)
	}
	return r.Stdout
}

// build is run for a command that compiles, which may take longer than the harness waits.
func build(t *testing.T, dir string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "env", append([]string{"CGO_ENABLED=0", "GOFLAGS=-trimpath"}, command...)...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", command, err, output)
	}
}

// startDev runs a cluster in a new directory, and returns its address.
func startDev(t *testing.T, binary string) string {
	port := harness.ReservePorts(t)
	dev := harness.Spawn(t, harness.Command{Binary: binary, Args: []string{"dev", "--port", strconv.Itoa(port)}, Dir: t.TempDir()})
	t.Cleanup(func() {
		dev.Signal(syscall.SIGINT)
		dev.Wait()
	})
	wait.For(t, "the cluster", func() bool {
		code, _ := harness.Get(harness.Loopback(port), "/readyz")
		return code == 200
	})
	return harness.Loopback(port)
}

func checkBinary(t *testing.T, binary string) {
	var build struct{ Commit, Platform string }
	check(t, json.Unmarshal([]byte(run(t, "", binary, "version", "--json")), &build))
	if head := strings.TrimSpace(run(t, inCheckout(t, ""), "git", "rev-parse", "HEAD")); build.Commit != head || build.Platform != runtime.GOOS+"/"+runtime.GOARCH {
		t.Errorf("it says %+v, and was built from %s", build, head)
	}
	address := startDev(t, binary)
	run(t, "", binary, "send", "q", "hello", "--address", address)
	if got := run(t, "", binary, "receive", "q", "--count", "1", "--address", address); got != "hello\n" {
		t.Errorf("received %q", got)
	}
	if code, page := harness.Get(address, "/"); code != 200 || !strings.Contains(page, "<html") {
		t.Errorf("the console answers %d: %.100s", code, page)
	}
}

func TestArchivesMatchTheirSumsAndRunACluster(t *testing.T) {
	native := ""
	for line := range strings.Lines(read(t, inCheckout(t, "dist/SHA256SUMS"))) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if got := fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, inCheckout(t, "dist/"+name))))); got != sum {
			t.Errorf("%s has the sum %s, not %s", name, got, sum)
		}
		if strings.HasSuffix(name, runtime.GOOS+"_"+runtime.GOARCH+".tar.gz") {
			native = name
		}
	}
	dir := t.TempDir()
	run(t, dir, "tar", "-xzf", inCheckout(t, "dist/"+native))
	binary := filepath.Join(dir, strings.TrimSuffix(native, ".tar.gz"), "quorate")
	if runtime.GOOS == "linux" {
		file, err := elf.Open(binary)
		check(t, err)
		defer file.Close()
		if file.Section(".interp") != nil {
			t.Error("it is linked dynamically")
		}
	}
	checkBinary(t, binary)
}

func TestInstallFromACloneRunsACluster(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	run(t, "", "git", "clone", "--quiet", "file://"+inCheckout(t, ""), clone)
	build(t, clone, "GOBIN="+bin, "go", "install", "./cmd/quorate")
	check(t, os.RemoveAll(clone))
	checkBinary(t, filepath.Join(bin, "quorate"))
}

const application = `package main

import (
	"context"
	"os"

	"` + module + `/wire/client"
	_ "` + module + `/wire/client/listener"
)

func main() {
	if _, err := client.Dial(context.Background(), os.Args[1]); err != nil {
		panic(err)
	}
}
`

func TestAnotherModuleUsesTheClientWithoutRaft(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"main.go": application,
		"go.sum":  read(t, inCheckout(t, "go.sum")),
		"go.mod":  fmt.Sprintf("module application\ngo 1.26.0\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, inCheckout(t, "")),
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	build(t, dir, "go", "build", "-mod=mod", ".")
	if linked := run(t, dir, "go", "version", "-m", "application"); !strings.Contains(linked, module) || strings.Contains(linked, "hashicorp") || strings.Contains(linked, "bolt") {
		t.Errorf("it links:\n%s", linked)
	}
	run(t, dir, "./application", harness.Start(t, harness.Options{Nodes: 1}).AddressList())
}
