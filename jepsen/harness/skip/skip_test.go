package skip

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// recorder ends its goroutine where a testing.T would, and notes how.
type recorder struct {
	testing.TB
	outcome string
}

func (r *recorder) Fatalf(format string, args ...any) { r.end("failed: "+format, args) }
func (r *recorder) Skipf(format string, args ...any)  { r.end("skipped: "+format, args) }

func (r *recorder) end(format string, args []any) {
	r.outcome = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestUnavailableFailsOnlyWhenEveryTestMustRun(t *testing.T) {
	for value, want := range map[string]string{"": "skipped", "1": "failed"} {
		t.Setenv(Variable, value)
		r := &recorder{TB: t}
		var test sync.WaitGroup
		test.Go(func() { Unavailable(r, errors.New("no JDK")) })
		test.Wait()
		if !strings.HasPrefix(r.outcome, want) || !strings.HasSuffix(r.outcome, "no JDK") {
			t.Errorf("with %s=%q the outcome is %q, want %s with the cause", Variable, value, r.outcome, want)
		}
	}
}
