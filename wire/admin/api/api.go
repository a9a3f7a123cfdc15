// Package api holds the routes and JSON documents of a node's HTTP interface,
// and the client's side of them. A released route or field never changes its
// name or meaning; new ones may be added.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// The routes for GET.
const (
	HealthPath = "/healthz"
	ReadyPath  = "/readyz"
	StatusPath = "/api/v1/status"
)

const maxResponseSize = 64 << 20

// Error is the body with which a route under /api/ refuses a request.
type Error struct {
	Error string `json:"error"`
}

// httpClient goes through no proxy and follows no redirect: it asks the node named.
var httpClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// FetchStatus asks the node whose client port is at HOST:PORT for its status.
func FetchStatus(ctx context.Context, address string) (Status, error) {
	var status Status
	code, body, err := get(ctx, address, StatusPath)
	if err != nil {
		return status, err
	}
	if code != http.StatusOK {
		var refusal Error
		if json.Unmarshal(body, &refusal) == nil && refusal.Error != "" {
			return status, errors.New(refusal.Error)
		}
		return status, fmt.Errorf("not a Quorate node: it answered HTTP %d", code)
	}
	if err := json.Unmarshal(body, &status); err != nil || status.Node == "" {
		return Status{}, errors.New("not a Quorate node: its answer is not a status")
	}
	return status, nil
}

// CheckReady returns nil if the node whose client port is at HOST:PORT can
// serve, and otherwise the reason why not.
func CheckReady(ctx context.Context, address string) error {
	code, body, err := get(ctx, address, ReadyPath)
	if err == nil && code != http.StatusOK {
		return errors.New(strings.TrimSpace(string(body)))
	}
	return err
}

func get(ctx context.Context, address, path string) (int, []byte, error) {
	target := url.URL{Scheme: "http", Host: address, Path: path}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return 0, nil, err
	}
	return exchange(request)
}

func exchange(request *http.Request) (int, []byte, error) {
	response, err := httpClient.Do(request)
	if err != nil {
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err // the caller knows the URL
		}
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseSize))
	return response.StatusCode, body, err
}
