// Package nodetest holds what the tests of several front ends need of a cluster's node.
package nodetest

import (
	"testing"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/fsm/meta"
)

// PutUser adds or replaces a user.
func PutUser(t testing.TB, node *cluster.Node, u meta.User) {
	t.Helper()
	editUser(t, node, u, meta.Always)
}

// DeleteUser removes a user.
func DeleteUser(t testing.TB, node *cluster.Node, name string) {
	t.Helper()
	editUser(t, node, meta.User{Name: name}, meta.Remove)
}

func editUser(t testing.TB, node *cluster.Node, u meta.User, mode meta.Mode) {
	t.Helper()
	if err := node.Editor.EditUser(t.Context(), func([]meta.User) (meta.User, meta.Mode, error) { return u, mode, nil }); err != nil {
		t.Fatal(err)
	}
}
