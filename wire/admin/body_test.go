package admin

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const sendPath = "/api/v1/destinations/queue:large/messages"

func (r rig) post(path, headers, body string) net.Conn {
	r.Helper()
	socket, err := net.Dial("tcp", r.Address)
	r.check(err)
	r.Cleanup(func() { _ = socket.Close() })
	r.check(socket.SetDeadline(time.Now().Add(wait.Timeout)))
	_, err = fmt.Fprintf(socket, "POST %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n%s", path, headers, body)
	r.check(err)
	return socket
}

// Python's client reads nothing until it has written the whole request.
func TestAnEarlyRefusalReachesACallerThatIsStillWriting(t *testing.T) {
	t.Parallel()
	r, text := start(t, Config{}), strings.Repeat("x", 9_000_000)
	body := `{"body":"` + text + `"}`
	length, chunked := fmt.Sprint("Content-Length: ", len(body)), func(s string) string { return fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(s), s) }
	for _, c := range []struct {
		path, headers, body string
		code                int
		words               string
	}{
		{sendPath, length, body, 413, "limit of 8 MiB"},
		{sendPath, length + "\r\nExpect: 100-continue", "", 413, "limit of 8 MiB"},
		{sendPath, length + "\r\nExpect: 100-continue", body, 413, "limit of 8 MiB"},
		{sendPath, "Transfer-Encoding: chunked", chunked(body), 413, "limit of 8 MiB"},
		{sendPath, "Transfer-Encoding: chunked", chunked(text), 413, "limit of 8 MiB"},
		{api.Login.Path, length, body, 413, "limit of 8 KiB"},
		{sendPath, length + "\r\nAuthorization: none", body, 401, "Authorization"},
		{"/api/v1/nothing", length, body, 404, "no such route"},
		{sendPath, "Long: " + text, "", 431, "Too Large"},
	} {
		answer, err := http.ReadResponse(bufio.NewReader(r.post(c.path, c.headers, c.body)), nil)
		r.check(err)
		got, err := io.ReadAll(answer.Body)
		if _ = answer.Body.Close(); err != nil || answer.StatusCode != c.code || !strings.Contains(string(got), c.words) {
			t.Errorf("%s with %.60q: %d %s, %v", c.path, c.headers, answer.StatusCode, got, err)
		}
	}
	_, err := api.SendMessage.Call(t.Context(), r.Client, api.NewMessage{DestinationRef: queue("large"), Body: text})
	r.want("the Go client's error", err, tooLarge(maxSendSize))
}

func TestBodiesWaitForTheBudgetAndSmallRequestsPass(t *testing.T) {
	t.Parallel()
	const callers = 20
	r := start(t, Config{})
	budget := r.config.Broker.Memory()
	fit := int(budget.Cap(memory.Queries)) / (bodyCopies*maxSendSize + requestMemory)
	var sockets []net.Conn
	for range callers {
		sockets = append(sockets, r.post(sendPath, fmt.Sprint("Content-Length: ", maxSendSize), "{"))
	}
	wait.For(t, "the others to wait", func() bool { return budget.Waiting(memory.Queries) == callers-fit })
	do(r, api.SendMessage, api.NewMessage{DestinationRef: queue("small")})
	for _, socket := range sockets {
		r.check(socket.Close())
	}
	wait.For(t, "the memory to return", func() bool { return budget.Used(memory.Queries) == 0 })
}
