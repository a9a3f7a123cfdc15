//go:build interop

package interop

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// jvm is one running scenario. Its standard output carries only the lines that
// it says to the test, and it halts when its standard input closes.
type jvm struct {
	t      testing.TB
	input  io.Writer
	output *os.File
	lines  *bufio.Scanner
}

// start runs a scenario, named Class.method, against a list of addresses.
func (p program) start(t *testing.T, scenario, addresses string, args ...string) *jvm {
	t.Helper()
	return p.startWith(t, quickStart, scenario, addresses, args...)
}

// serve starts a JVM that runs one scenario after another, which saves the start of each.
func (p program) serve(t testing.TB, flags []string) *jvm {
	t.Helper()
	j := p.startWith(t, flags, "serve", "")
	j.await("ready")
	return j
}

// begin starts a scenario in a JVM that serves, and returns the JVM as this test sees it.
func (j *jvm) begin(t testing.TB, scenario, addresses string, args ...string) *jvm {
	t.Helper()
	own := *j
	own.t = t
	own.answer(strings.Join(append([]string{scenario, addresses}, args...), " "))
	return &own
}

// quickStart are JVM flags for a scenario that is over before the best compiler would pay.
var quickStart = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"}

func (p program) startWith(t testing.TB, flags []string, scenario, addresses string, args ...string) *jvm {
	t.Helper()
	command := exec.Command("java", slices.Concat(flags, []string{"-Dfile.encoding=UTF-8", "-cp", p.classPath(t), "Main", scenario, addresses}, args)...)
	input, err := command.StdinPipe()
	harness.Check(t, err)
	output, childOutput, err := os.Pipe()
	harness.Check(t, err)
	defer childOutput.Close()
	log, err := os.Create(filepath.Join(t.TempDir(), "java.log"))
	harness.Check(t, err)
	defer log.Close()
	command.Stdout, command.Stderr = childOutput, log
	harness.Check(t, command.Start())

	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		_ = output.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s logged:\n%s", scenario, text[max(0, len(text)-16<<10):])
		}
	})
	return &jvm{t: t, input: input, output: output, lines: bufio.NewScanner(output)}
}

// run runs a scenario that needs nothing from the test.
func (p program) run(t *testing.T, scenario, addresses string, args ...string) {
	t.Helper()
	p.start(t, scenario, addresses, args...).finish()
}

// runAll runs every scenario of a class as a subtest.
func (p program) runAll(t *testing.T, class, addresses string) {
	t.Helper()
	for _, method := range strings.Split(p.start(t, class, addresses).read(), " ") {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			p.run(t, class+"."+method, addresses)
		})
	}
}

func (j *jvm) read() string {
	j.t.Helper()
	harness.Check(j.t, j.output.SetReadDeadline(time.Now().Add(wait.Timeout)))
	if !j.lines.Scan() {
		harness.Check(j.t, j.lines.Err())
		j.t.Fatal("the JVM ended early")
	}
	return j.lines.Text()
}

// await waits until the scenario stops at the named point.
func (j *jvm) await(point string) {
	j.t.Helper()
	if line := j.read(); line != point {
		j.t.Fatalf("waiting for %q: %s", point, line)
	}
}

// answer lets a stopped scenario go on.
func (j *jvm) answer(word string) {
	j.t.Helper()
	_, err := fmt.Fprintln(j.input, word)
	harness.Check(j.t, err)
}

func (j *jvm) finish() {
	j.t.Helper()
	j.await("passed")
}
