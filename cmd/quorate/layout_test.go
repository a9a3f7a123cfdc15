package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os/exec"
	"path"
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
	"storage":   {"fsm/codec"},
	"partition": {"fsm", "storage"},
	"cluster":   {"fsm", "storage", "partition"},
	"wire":      {"fsm", "storage", "partition", "cluster"},
	"cmd":       {"fsm", "storage", "partition", "cluster", "wire"},
	"jepsen":    {"fsm", "storage", "partition", "cluster", "wire", "bench"},
	"bench":     {"fsm", "storage", "partition", "cluster", "wire", "cmd", "jepsen"},
}

// layers orders the packages inside a folder, from the top down. A package may import only those
// on later lines. A name also stands for the packages below it. A new package needs a line here.
var layers = map[string][]string{
	"cmd": {
		"quorate quorate/release",
		"quorate/internal/dev",
		"quorate/internal/serve quorate/internal/cli quorate/internal/data quorate/internal/listen quorate/internal/messaging",
		"quorate/internal/config quorate/internal/connect quorate/loadgen",
		"quorate/internal/tomlfile",
		"quorate/internal/input",
		"quorate/internal/command",
		"quorate/internal/output",
	},
	"wire": {
		"server interop",
		"bridge",
		"admin bridge/dialect",
		"openmq stomp amqp tunnel bridge/provider client/listener", // no front end imports another
		"internal/conn client",
		"session",
		"auth port",
		"body admin/api openmq/packet stomp/frame amqp/frame tunnel/carrier envsubst internal",
		"body/javaser amqp/value",
	},
	"cluster": {
		".",
		"backup jobs",
		"controller inspect",
		"catalog leadership readiness",
		"metagroup poll sessionpool",
		"forward replicas",
		"route",
		"rpc peers",
		"metacache",
		"datadir",
		"bootstrap",
		"gossip",
		"transport",
		"admission",
	},
}

// maxMethods is where a type has too many jobs to be read as one thing.
const maxMethods = 40

var (
	// impure packages bring a clock, I/O, concurrency or chance.
	impure = []string{"os", "net", "sync", "math/rand", "crypto/rand", "hash/maphash", "syscall", "context", "log", "runtime"}
	// timeless is what fsm may use of package time: lengths of time, and no clock.
	timeless = []string{"Duration", "ParseDuration", "Nanosecond", "Microsecond", "Millisecond", "Second", "Minute", "Hour"}
	// clientMayImport is the packet, body and transport codecs, the message model, a plain queue and ${NAME} in files.
	clientMayImport = []string{"wire/client", "wire/openmq/packet", "wire/body", "wire/body/javaser", "wire/tunnel/carrier", "wire/internal/takeover", "wire/envsubst", "partition/watch", "partition/slab", "partition/clock", "wire/internal/messageid", "fsm/message", "fsm/codec", "fsm/format", "fsm/fifo"}
)

func under(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return name == root || strings.HasPrefix(name, root+"/") })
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
	case folder == "wire" && target == "cluster" && !under(file, "wire/server", "wire/internal/nodetest"):
		return "only wire/server sees the whole node; others declare the small interface that they need"
	case ours && under(target, folder) && layers[folder] != nil:
		from, fromLayer := layerOf(path.Dir(file))
		if to, toLayer := layerOf(target); from != to && toLayer <= fromLayer {
			return "inside " + folder + ", imports point only to later layers"
		}
	}
	return ""
}

// layerOf returns the entry of layers that is closest to a package, and its line, or -1 if there is none.
func layerOf(pkg string) (entry string, line int) {
	folder, _, _ := strings.Cut(pkg, "/")
	line = -1
	for i, names := range layers[folder] {
		for name := range strings.FieldsSeq(names) {
			// A folder's own entry does not stand for the packages below it.
			root := path.Join(folder, name)
			if len(root) > len(entry) && (pkg == root || under(pkg, root) && name != "." && name != "quorate") {
				entry, line = root, i
			}
		}
	}
	return entry, line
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
	files, methods := 0, map[string]int{}
	err := filepath.WalkDir(moduleRoot, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == moduleRoot {
			return err
		}
		if entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata") {
			return filepath.SkipDir
		}
		if filepath.Ext(name) != ".go" {
			return nil
		}
		files++
		file := strings.TrimPrefix(filepath.ToSlash(name), moduleRoot+"/")
		if folder, _, _ := strings.Cut(file, "/"); mayImport[folder] == nil {
			t.Errorf("%s is outside the folders that hold Go code", file)
		} else if _, line := layerOf(path.Dir(file)); line < 0 && layers[folder] != nil {
			t.Errorf("the package of %s has no line in layers", file)
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		if use := clockUse(parsed); use != "" && under(file, "fsm") && !strings.HasSuffix(file, "_test.go") {
			t.Errorf("%s uses time.%s, but fsm has no clock", file, use)
		}
		for _, declaration := range parsed.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv != nil && !strings.HasSuffix(file, "_test.go") {
				methods[path.Dir(file)+"."+strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*")]++
			}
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
	for receiver, count := range methods {
		if count > maxMethods {
			t.Errorf("%s has %d methods; give some of its jobs types of their own", receiver, count)
		}
	}
}

func TestImportRulesCatchFaults(t *testing.T) {
	for _, pair := range [][2]string{
		{"storage/log.go", module + "/fsm/state"},
		{"partition/group_test.go", module + "/cluster"},
		{"wire/admin/admin.go", module + "/jepsen/harness"},
		{"wire/client/conn.go", module + "/wire/openmq"},
		{"wire/stomp/send.go", module + "/wire/openmq"},
		{"wire/session/broker.go", module + "/wire/stomp"},
		{"wire/admin/server.go", module + "/cluster"},
		{"cluster/rpc/method.go", module + "/cluster/catalog"},
		{"cluster/jobs/job.go", module + "/cluster"},
		{"cmd/quorate/internal/config/file.go", module + "/cmd/quorate/internal/cli"},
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
