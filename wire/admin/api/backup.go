package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

const (
	// BackupPath answers a POST with a backup of the whole cluster, or with 503
	// and an Error. A backup that fails after its start lacks its seal.
	BackupPath = "/api/v1/backup"
	// BackupType is the Content-Type of a backup.
	BackupType = "application/vnd.quorate.backup"
)

// OpenBackup asks the node whose client port is at HOST:PORT for a backup. ctx also covers the reading.
func OpenBackup(ctx context.Context, address string) (io.ReadCloser, error) {
	target := url.URL{Scheme: "http", Host: address, Path: BackupPath}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := httpClient.Do(request)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapper.Err // the caller knows the URL
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK && response.Header.Get("Content-Type") == BackupType {
		return response.Body, nil
	}
	defer response.Body.Close()
	var refusal Error
	if json.NewDecoder(io.LimitReader(response.Body, maxResponseSize)).Decode(&refusal) == nil && refusal.Error != "" {
		return nil, errors.New(refusal.Error)
	}
	return nil, fmt.Errorf("not a Quorate node that takes backups: it answered HTTP %d", response.StatusCode)
}
