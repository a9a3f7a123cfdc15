package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// Capturer is what the backup route asks of a *cluster.Node.
type Capturer interface {
	Capture(ctx context.Context) (*backup.Cut, error)
}

// maxBackups bounds those that one node streams at a time, since each keeps consumed messages on disk.
const maxBackups = 2

func (r routes) addBackup(mux *http.ServeMux) {
	slots := make(chan struct{}, maxBackups)
	mux.HandleFunc("POST "+api.BackupPath, localOnly(func(w http.ResponseWriter, request *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			r.backup(patientWriter{w}, request)
		default:
			writeJSON(w, http.StatusServiceUnavailable, api.Error{Error: "this node is already taking as many backups as it may"})
		}
	}))
}

func (r routes) backup(w http.ResponseWriter, request *http.Request) {
	cut, err := r.Capturer.Capture(request.Context())
	if err != nil {
		writeJSON(w, http.StatusServiceUnavailable, api.Error{Error: err.Error()})
		return
	}
	defer cut.Close()
	w.Header().Set("Content-Type", api.BackupType)
	if err := cut.Write(request.Context(), w); err != nil {
		r.Logger.Warn("a backup was given up", "error", err)
		// Breaking the response off makes any HTTP client fail, whether or not it checks the seal.
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	r.Logger.Info("sent a backup", "messages", cut.Contents.Total().Messages, "pause", cut.Contents.Pause.Round(time.Millisecond))
}

// patientWriter gives each write its own time limit, in place of the server's for the whole response.
type patientWriter struct{ http.ResponseWriter }

func (w patientWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(backup.StallLimit)) // the write reports a closed connection
	return w.ResponseWriter.Write(p)
}

func (w patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
