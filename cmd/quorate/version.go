package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/storage"
)

// buildReport is the output of `version --json`. A released field never changes.
type buildReport struct {
	Version string `json:"version"`
	// Commit is empty if the binary was built outside a git clone.
	Commit     string `json:"commit"`
	Go         string `json:"go"`
	Platform   string `json:"platform"`
	DataFormat int    `json:"data_format"`
}

func describeBuild() buildReport {
	r := buildReport{Version: "devel", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, DataFormat: storage.FormatVersion}
	if info, ok := debug.ReadBuildInfo(); ok {
		if strings.HasPrefix(info.Main.Version, "v") {
			r.Version = info.Main.Version
		}
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				r.Commit = setting.Value
			}
		}
	}
	return r
}

func newVersionCommand(r buildReport) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Say what this binary is",
		Example: "  quorate version\n  quorate version --json",
		Args:    command.ArgumentsOfUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return output.Result(cmd.OutOrStdout(), asJSON, r, fmt.Sprintf("quorate %s\ncommit       %s\nbuilt with   %s for %s\ndata format  %d\n",
				r.Version, cmp.Or(r.Commit, "unknown"), r.Go, r.Platform, r.DataFormat))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
