package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	module     = "github.com/quoratemq/quorate"
	moduleRoot = "../.."
)

// mayImport lists the folders that hold Go code, and the others that each may use.
var mayImport = map[string][]string{
	"fsm":       {},
	"storage":   {},
	"partition": {"fsm", "storage"},
	"cluster":   {"fsm", "storage", "partition"},
	"wire":      {"fsm", "storage", "partition", "cluster"},
	"cmd":       {"fsm", "storage", "partition", "cluster", "wire"},
	"jepsen":    {"fsm", "storage", "partition", "cluster", "wire", "bench"},
	"bench":     {"fsm", "storage", "partition", "cluster", "wire", "cmd", "jepsen"},
}

var (
	// impure packages bring a clock, I/O, concurrency or chance.
	impure = []string{"os", "net", "sync", "math/rand", "crypto/rand", "hash/maphash", "syscall", "context", "log", "runtime"}
	// timeless is what fsm may use of package time: lengths of time, and no clock.
	timeless = []string{"Duration", "ParseDuration", "Nanosecond", "Microsecond", "Millisecond", "Second", "Minute", "Hour"}
	// clientMayImport is the packet, body and transport codecs, the message model, a plain queue and ${NAME} in files.
	clientMayImport = []string{"wire/client", "wire/openmq/packet", "wire/body", "wire/body/javaser", "wire/tunnel/carrier", "wire/internal/takeover", "wire/envsubst", "partition/watch", "partition/slab", "partition/clock", "wire/internal/messageid", "fsm/message", "fsm/codec", "fsm/format", "fsm/fifo"}
)

func under(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

// importFault says why a file may not have an import, or returns "".
func importFault(file, imported string) string {
	folder, _, _ := strings.Cut(file, "/")
	target, ours := strings.CutPrefix(imported, module+"/")
	test := strings.HasSuffix(file, "_test.go")
	host, _, _ := strings.Cut(imported, "/")
	switch {
	case test && ours && under(target, "jepsen/harness"):
		return "" // any test may start real processes
	case ours && !under(target, folder) && !under(target, mayImport[folder]...):
		return "imports point only downwards"
	case test:
		return ""
	case under(file, "fsm/compress"):
		return "" // it is part of the message model, and no state machine may call it
	case folder == "fsm" && ours && under(target, "fsm/compress"):
		return "replicas need not agree on what a library produces"
	case folder == "fsm" && !ours && (under(imported, impure...) || strings.Contains(host, ".")):
		return "fsm is pure and deterministic"
	case under(file, "wire/client") && ours && !under(target, clientMayImport...):
		return "the client uses only the codecs and the message model"
	}
	return ""
}

// clockUse returns a name from package time that is not timeless, or "".
func clockUse(file *ast.File) string {
	for node := range ast.Preorder(file) {
		if use, ok := node.(*ast.SelectorExpr); ok && types.ExprString(use.X) == "time" && !slices.Contains(timeless, use.Sel.Name) {
			return use.Sel.Name
		}
	}
	return ""
}

func TestLayoutAndDirectionOfImports(t *testing.T) {
	files := 0
	err := filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == moduleRoot {
			return err
		}
		if entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata") {
			return filepath.SkipDir
		}
		if filepath.Ext(path) != ".go" {
			return nil
		}
		files++
		file := strings.TrimPrefix(filepath.ToSlash(path), moduleRoot+"/")
		if folder, _, _ := strings.Cut(file, "/"); mayImport[folder] == nil {
			t.Errorf("%s is outside the folders that hold Go code", file)
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		if use := clockUse(parsed); use != "" && under(file, "fsm") && !strings.HasSuffix(file, "_test.go") {
			t.Errorf("%s uses time.%s, but fsm has no clock", file, use)
		}
		for _, spec := range parsed.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if fault := importFault(file, imported); fault != "" {
				t.Errorf("%s imports %s, but %s", file, imported, fault)
			}
		}
		return nil
	})
	if err != nil || files == 0 {
		t.Fatalf("read %d files: %v", files, err)
	}
}

func TestImportRulesCatchFaults(t *testing.T) {
	for _, pair := range [][2]string{
		{"storage/log.go", module + "/fsm/codec"},
		{"partition/group_test.go", module + "/cluster"},
		{"wire/admin/admin.go", module + "/jepsen/harness"},
		{"wire/client/conn.go", module + "/wire/openmq"},
		{"fsm/state/state.go", module + "/fsm/compress"},
		{"fsm/state/state.go", "math/rand/v2"},
		{"fsm/state/state.go", "sync/atomic"},
		{"fsm/meta/meta.go", "github.com/hashicorp/raft"},
	} {
		if importFault(pair[0], pair[1]) == "" {
			t.Errorf("%s may import %s", pair[0], pair[1])
		}
	}
	file, err := parser.ParseFile(token.NewFileSet(), "", "package p; var d, now = time.Second, time.Now()", 0)
	if err != nil || clockUse(file) != "Now" {
		t.Errorf("a clock went unnoticed: %v", err)
	}
}

func TestClientPullsInNoBrokerLibrary(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", module+"/wire/client/...").CombinedOutput()
	dependencies := strings.Fields(string(output))
	if err != nil || !slices.Contains(dependencies, module+"/wire/client") {
		t.Fatalf("go list: %v\n%s", err, output)
	}
	for _, dependency := range dependencies {
		for _, library := range []string{"raft", "bolt", "memberlist"} {
			if !under(dependency, module) && strings.Contains(dependency, library) {
				t.Errorf("wire/client depends on %s", dependency)
			}
		}
	}
}
