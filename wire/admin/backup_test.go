package admin

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// leaderless counts the backups that it is asked for, and fails them.
type leaderless struct{ asked int }

func (l *leaderless) Capture(context.Context) (*backup.Cut, error) {
	l.asked++
	return nil, errors.New("partition 2: it has no leader")
}

func TestBackupIsOnlyForLocalCallersThatPost(t *testing.T) {
	cluster := new(leaderless)
	handler := routes{Config{Capturer: cluster}}.handler()
	for _, c := range []struct {
		method, caller, host, origin string
		want                         int
	}{
		{http.MethodPost, "192.0.2.1:5", "localhost", "", http.StatusForbidden},
		{http.MethodPost, "127.0.0.1:5", "example.com", "", http.StatusForbidden},
		{http.MethodPost, "127.0.0.1:5", "localhost", "http://example.com", http.StatusForbidden},
		{http.MethodGet, "127.0.0.1:5", "localhost", "", http.StatusMethodNotAllowed},
	} {
		request, response := httptest.NewRequest(c.method, api.BackupPath, nil), httptest.NewRecorder()
		request.RemoteAddr, request.Host = c.caller, c.host
		request.Header.Set("Origin", c.origin)
		if handler.ServeHTTP(response, request); response.Code != c.want || cluster.asked > 0 {
			t.Errorf("%+v: got %d", c, response.Code)
		}
	}

	server := httptest.NewServer(handler)
	defer server.Close()
	for range maxBackups + 1 {
		if _, err := api.OpenBackup(t.Context(), server.Listener.Addr().String()); err == nil || !strings.Contains(err.Error(), "no leader") {
			t.Errorf("the caller is told: %v", err)
		}
	}
}
