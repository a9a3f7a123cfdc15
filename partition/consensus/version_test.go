package consensus

import (
	"os/exec"
	"strings"
	"testing"
)

func TestRaftVersionIsTheOneThatWasChecked(t *testing.T) {
	const checked = "github.com/hashicorp/raft v1.7.3"
	// The output also names a replacement, if go.mod has one.
	output, err := exec.Command("go", "list", "-m", "github.com/hashicorp/raft").Output()
	must(t, err)
	if got := strings.TrimSpace(string(output)); got != checked {
		t.Fatalf("the module uses %s, but this package relies on the internals of %s.\n"+
			"Re-check the assumptions and workarounds under \"Before upgrading the library\" in DESIGN.md, then change this test.", got, checked)
	}
}
