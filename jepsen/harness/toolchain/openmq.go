package toolchain

import (
	"archive/zip"
	"fmt"
	"os"
	"path/filepath"

	"github.com/samber/lo"
)

// OpenMQHome returns the folder mq of a release of OpenMQ, which has its broker and its client.
func OpenMQHome(version string) (string, error) {
	dir, err := Cached("openmq-"+version, nil, func(dir string) error {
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
		archive.File = lo.UniqBy(archive.File, func(f *zip.File) string { return f.Name })
		if err := os.CopyFS(dir, archive); err != nil {
			return err
		}
		return os.Remove(distribution)
	})
	return filepath.Join(dir, "mq"), err
}
