package toolchain

import (
	"archive/zip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// OpenMQHome returns the folder mq of a release of OpenMQ, which has its broker and its client.
func OpenMQHome(version string) (string, error) {
	dir, err := Cached("openmq-"+version, func(dir string) error {
		artifact := "org.glassfish.mq:mq-distribution:" + version + ":zip"
		if err := Maven("dependency:copy", "-Dartifact="+artifact, "-DoutputDirectory="+dir); err != nil {
			return fmt.Errorf("OpenMQ %s is %w: %w", version, ErrUnavailable, err)
		}
		distribution := filepath.Join(dir, "mq-distribution-"+version+".zip")
		archive, err := zip.OpenReader(distribution)
		if err != nil {
			return err
		}
		defer func() { _ = archive.Close() }()
		// Some releases have a file twice, which CopyFS refuses.
		seen := map[string]bool{}
		archive.File = slices.DeleteFunc(archive.File, func(f *zip.File) bool {
			again := seen[f.Name]
			seen[f.Name] = true
			return again
		})
		if err := os.CopyFS(dir, archive); err != nil {
			return err
		}
		return os.Remove(distribution)
	})
	return filepath.Join(dir, "mq"), err
}
