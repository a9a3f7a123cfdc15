package listen

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// postClient follows no redirect, which would turn the post into a GET that
// succeeds, or take the message to a host that the operator did not name.
var postClient = &http.Client{
	Transport:     postTransport(),
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func postTransport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns // a connection for each worker
	return transport
}

// post returns the content type of the response.
func (h handler) post(ctx context.Context, in handlerInput, out *boundedOutput) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.spec.post, bytes.NewReader(in.body))
	if err != nil {
		return "", err
	}
	request.Header = in.httpHeaders()
	maps.Copy(request.Header, h.spec.headers)
	request.Host = cmp.Or(h.spec.headers.Get("Host"), request.Host)
	response, err := postClient.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // a URL's path or query may be a secret
	}
	if err != nil {
		return "", fmt.Errorf("post: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		excerpt, _ := io.ReadAll(io.LimitReader(response.Body, 200))
		return "", fmt.Errorf("post: status %d: %s", response.StatusCode, excerpt)
	}
	if _, err := io.Copy(out, response.Body); err != nil {
		return "", fmt.Errorf("post: %w", err)
	}
	return response.Header.Get("Content-Type"), nil
}

// httpHeaders uses only fixed names, and percent-encodes the sender's text.
func (in handlerInput) httpHeaders() http.Header {
	headers := http.Header{}
	for _, header := range in.headers {
		if header.value != "" {
			headers.Set(header.name, percentEncode(header.value))
		}
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(in.properties)) {
		pairs = append(pairs, percentEncode(name)+"="+percentEncode(in.properties[name].String()))
	}
	if len(pairs) > 0 {
		headers.Set("JMS-Properties", strings.Join(pairs, "&"))
	}
	headers.Set("Content-Type", in.fallback)
	if kind, parameters, err := mime.ParseMediaType(in.contentType); err == nil && strings.Contains(kind, "/") {
		headers.Set("Content-Type", cmp.Or(mime.FormatMediaType(kind, parameters), in.fallback))
	}
	return headers
}

// percentEncode keeps the colon, so that IDs, destinations and times read as they do elsewhere.
func percentEncode(text string) string { return percentFixes.Replace(url.QueryEscape(text)) }

var percentFixes = strings.NewReplacer("+", "%20", "%3A", ":")
