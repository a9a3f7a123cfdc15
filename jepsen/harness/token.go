package harness

import (
	"net/http"
	"testing"
)

// WithToken sends a request with a login token and no body, and returns the status of its answer.
func WithToken(t testing.TB, method, address, path, token string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+address+path, nil)
	Check(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	Check(t, err)
	_ = response.Body.Close() // only the status counts
	return response.StatusCode
}
