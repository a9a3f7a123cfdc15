package main

import (
	"archive/zip"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

// newerThanFormat1 lists the files for which the first release would refuse a data directory.
func newerThanFormat1(t *testing.T, dir string) (paths []string) {
	for path := range contents(t, dir) {
		data, _ := os.ReadFile(path) // a directory has none
		if strings.HasPrefix(string(data), "QUORATE") && binary.LittleEndian.Uint32(data[8:]) > 1 {
			paths = append(paths, path)
		}
	}
	return paths
}

func TestDataStaysInFormat1UntilANodeHasAQuorum(t *testing.T) {
	archive, err := zip.OpenReader(fmt.Sprintf(clusterFixture, 1))
	noError(t, err)
	defer archive.Close()
	c := harness.New(t, harness.Options{})
	for _, node := range c.Nodes {
		files, err := fs.Sub(archive, node.Name)
		noError(t, err)
		noError(t, os.CopyFS(node.DataDir, files))
	}
	alone := c.Nodes[0]
	alone.Start()
	wait.For(t, "the node to miss its quorum", func() bool {
		_, reason := harness.Get(alone.Address, "/readyz")
		return strings.Contains(reason, "no quorum")
	})
	alone.Stop()
	if newer := newerThanFormat1(t, alone.DataDir); len(newer) > 0 {
		t.Errorf("starting alone upgraded %q", newer)
	}

	c.RestartAll()
	c.KillAll()
	for _, node := range c.Nodes {
		if len(newerThanFormat1(t, node.DataDir)) == 0 {
			t.Errorf("the first release would still open %s", node.Name)
		}
	}
}
