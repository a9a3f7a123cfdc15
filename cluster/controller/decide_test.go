package controller

import (
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/meta"
)

func TestANameThatTwoNodesShareIsRefused(t *testing.T) {
	decision := meta.Plan("c", []meta.Node{{ID: "a", Name: "twin"}, {ID: "b", Name: "twin"}}, 1, 3)
	if _, err := setNodeState(decision.Layout(), nodeStateRequest{"twin", meta.Removing}); err == nil || !strings.Contains(err.Error(), "a, b") {
		t.Error(err)
	}
}
