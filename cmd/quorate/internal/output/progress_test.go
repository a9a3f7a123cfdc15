package output

import (
	"testing"
	"time"
)

func TestProgressLine(t *testing.T) {
	got := progressLine("Copying", 1<<30, 4<<30, 10*time.Second)
	if want := "Copying   [#######-----------------------]  25% of 4.0 GiB, 30s left"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
