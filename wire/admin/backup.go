package admin

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// maxBackups bounds those that one node streams at a time, since each keeps consumed messages on disk.
const maxBackups = 2

func (s *clusterRoutes) backup(w http.ResponseWriter, c *Call) error {
	select {
	case s.backups <- struct{}{}:
		defer func() { <-s.backups }()
	default:
		return errors.New("this node is already taking as many backups as it may")
	}
	cut, err := s.Node.Capture(c)
	if err != nil {
		return err
	}
	defer cut.Close()
	w = deadlineWriter{w, backup.StallLimit}
	w.Header().Set("Content-Type", api.BackupType)
	if err := cut.Write(c, w); err != nil {
		s.log.Warn("a backup was given up", "user", logText(c.Caller.Name), "error", err)
		// Breaking the response off makes any HTTP client fail, whether or not it checks the seal.
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	c.Note("messages", strconv.FormatInt(int64(cut.Contents.Total().Messages), 10))
	c.Note("pause", cut.Contents.Pause.Round(time.Millisecond).String())
	return nil
}
