package harness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Edit replaces text that stands exactly once in a source file, which is named from the module's root.
type Edit struct{ File, Old, New string }

// Overlay returns the flag with which Build compiles edited copies of files. The sources stay as they are.
func Overlay(t testing.TB, edits ...Edit) string {
	t.Helper()
	root, err := ModuleRoot()
	Check(t, err)
	dir, copies := t.TempDir(), map[string]string{}
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		Check(t, os.WriteFile(path, data, 0o600))
		return path
	}
	for i, edit := range edits {
		path := filepath.Join(root, edit.File)
		if copies[path] != "" {
			t.Fatalf("%s has two edits", edit.File)
		}
		source, err := os.ReadFile(path)
		if err != nil || strings.Count(string(source), edit.Old) != 1 {
			t.Fatalf("%s must hold %q once (%v)", edit.File, edit.Old, err)
		}
		copies[path] = write(strconv.Itoa(i)+".go", []byte(strings.Replace(string(source), edit.Old, edit.New, 1)))
	}
	mapping, _ := json.Marshal(map[string]map[string]string{"Replace": copies}) // strings always encode
	return "-overlay=" + write("overlay.json", mapping)
}
