// Package skip is how a test gives up for lack of a tool or a library.
// It imports nothing of ours, so that the tests of every package can use it.
package skip

import (
	"os"
	"testing"
)

// Variable is the environment variable that, unless it is empty, says that every test must run. CI sets it.
const Variable = "REQUIRE_ALL_TESTS"

// Unavailable skips the test on a developer's machine, and fails it if Variable is set.
// It is for what CI installs. A test that needs something else, such as root, calls t.Skip.
func Unavailable(t testing.TB, cause error) {
	t.Helper()
	if os.Getenv(Variable) != "" {
		t.Fatalf("%s is set, and this test cannot run: %v", Variable, cause)
	}
	t.Skipf("*** SKIPPED, NOTHING WAS TESTED *** %v", cause)
}
