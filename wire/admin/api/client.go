package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const maxResponseSize = 256 << 20

// Client says which node to ask, and as whom. It goes through no proxy and
// follows no redirect, except to the same host's admin port.
type Client struct {
	// Address is the HOST:PORT of the node's client port or admin port.
	Address string
	// User is empty for a caller on loopback while the cluster has no users.
	User, Password string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
}

// RefusedError is an answer that says that nothing was done.
type RefusedError struct {
	Code   int
	Reason string
}

func (e *RefusedError) Error() string { return e.Reason }

// Call sends a request. After any error but a *RefusedError it may yet take effect.
func (r Route[Request, Answer]) Call(ctx context.Context, c Client, request Request) (answer Answer, _ error) {
	var body []byte
	if r.Method != http.MethodGet && r.Method != http.MethodDelete {
		var err error
		if body, err = json.Marshal(request); err != nil {
			return answer, err
		}
	}
	in, err := c.open(ctx, r.Method, r.Target(request), body, "application/json")
	if err != nil {
		return answer, err
	}
	defer in.Close()
	data, err := io.ReadAll(io.LimitReader(in, maxResponseSize))
	if err == nil && json.Unmarshal(data, &answer) != nil {
		err = errors.New("not a Quorate node: its answer is not what the route returns")
	}
	return answer, err
}

// open returns the body of an answer that has status 200 and the given media type.
func (c Client) open(ctx context.Context, method, target string, body []byte, mediaType string) (io.ReadCloser, error) {
	for redirected := false; ; redirected = true {
		response, err := c.send(ctx, method, target, body)
		if err != nil {
			return nil, err
		}
		if response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), mediaType) {
			return response.Body, nil
		}
		var failure Error
		err = json.NewDecoder(io.LimitReader(response.Body, maxResponseSize)).Decode(&failure)
		_ = response.Body.Close()
		switch {
		case err != nil || failure.Error == "":
			return nil, fmt.Errorf("not a Quorate node that knows this request: it answered HTTP %d", response.StatusCode)
		case failure.AdminPort != 0 && !redirected:
			host, _, _ := net.SplitHostPort(c.Address)
			c.Address = net.JoinHostPort(host, strconv.Itoa(failure.AdminPort))
		case response.StatusCode < http.StatusInternalServerError:
			return nil, &RefusedError{response.StatusCode, failure.Error}
		default:
			return nil, errors.New(failure.Error)
		}
	}
}

func (c Client) send(ctx context.Context, method, target string, body []byte) (*http.Response, error) {
	origin := url.URL{Scheme: "http", Host: c.Address}
	if c.TLS != nil {
		origin.Scheme = "https"
	}
	request, err := http.NewRequestWithContext(ctx, method, origin.String()+target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.User != "" {
		request.SetBasicAuth(c.User, c.Password)
	}
	return (&http.Transport{DisableKeepAlives: true, TLSClientConfig: c.TLS}).RoundTrip(request)
}

// Status is StatusOf with all queues and subscriptions.
func (c Client) Status(ctx context.Context) (Status, error) { return c.StatusOf(ctx, StatusQuery{}) }

// StatusOf calls GetStatus, and checks that a node has answered.
func (c Client) StatusOf(ctx context.Context, q StatusQuery) (Status, error) {
	status, err := GetStatus.Call(ctx, c, q)
	if err == nil && status.Node == "" {
		err = errors.New("not a Quorate node: its answer is not a status")
	}
	return status, err
}

// Ready returns nil if the node can serve, and otherwise the reason why not. It does not log in.
func (c Client) Ready(ctx context.Context) error {
	c.User = ""
	response, err := c.send(ctx, http.MethodGet, ReadyPath, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reason, err := io.ReadAll(io.LimitReader(response.Body, maxResponseSize))
	if err == nil && response.StatusCode != http.StatusOK {
		return errors.New(strings.TrimSpace(string(reason)))
	}
	return err
}
