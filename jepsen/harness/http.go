package harness

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const requestTimeout = 10 * time.Second

var httpClient = &http.Client{Timeout: requestTimeout, Transport: &http.Transport{DisableKeepAlives: true}}

// Get is a Request with GET and no token.
func Get(address, path string) (int, string) { return Request(http.MethodGet, address, path, "") }

// Request sends a request without a body, and with a login token unless that is empty. It returns the status code and
// the body of the answer, or 0 and the error's text.
func Request(method, address, path, token string) (int, string) {
	request, err := http.NewRequest(method, "http://"+address+path, nil)
	if err != nil {
		return 0, err.Error()
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(body)
}

// CallUntilAnswered sends a request to one node after another, until one accepts or refuses it or ctx ends. timeout
// bounds each attempt.
func CallUntilAnswered[Req, Answer any](
	ctx context.Context, timeout time.Duration, nodes []api.Client, route api.Route[Req, Answer], request Req,
) (answer Answer, err error) {
	tries := 0
	wait.Until(ctx, 50*time.Millisecond, func() bool {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		answer, err = route.Call(attempt, nodes[tries%len(nodes)], request)
		tries++
		_, refused := errors.AsType[*api.RefusedError](err)
		return err == nil || refused
	})
	return answer, err
}
