package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// recorder notes what it is asked, and answers with err.
type recorder struct {
	calls chan string
	err   error
}

func newRecorder(err error) recorder { return recorder{make(chan string, 1), err} }

func (r recorder) note(words ...string) error {
	r.calls <- strings.Join(words, " ")
	return r.err
}

func (r recorder) last() string {
	select {
	case call := <-r.calls:
		return call
	default:
		return ""
	}
}

func (r recorder) Drain(_ context.Context, node string) error      { return r.note("drain", node) }
func (r recorder) Undrain(_ context.Context, node string) error    { return r.note("undrain", node) }
func (r recorder) RemoveNode(_ context.Context, node string) error { return r.note("remove", node) }
func (r recorder) GrowPool(_ context.Context, size int) error {
	return r.note("grow", fmt.Sprint(size))
}
func (r recorder) PauseController(context.Context) error  { return r.note("pause") }
func (r recorder) ResumeController(context.Context) error { return r.note("resume") }

func (r recorder) CreatePartition(_ context.Context, spec cluster.PartitionSpec) (uint32, error) {
	return 7, r.note("partition", fmt.Sprint(spec))
}

func (r recorder) TransferLeader(_ context.Context, partition, node string) error {
	return r.note("lead", partition, node)
}

func (r recorder) CreateQueue(_ context.Context, queue, partition string) error {
	return r.note("queue", queue, partition)
}

func localRequest(method, path, body string) *http.Request {
	request := httptest.NewRequest(method, path, strings.NewReader(body))
	request.RemoteAddr, request.Host = "127.0.0.1:1", "localhost:7676"
	return request
}

func (r recorder) answer(request *http.Request) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	routes{Config{Operator: r}}.handler().ServeHTTP(answer, request)
	return answer
}

// Programs depend on these routes and fields: add to them, and change none.
var publishedOperations = []struct{ method, path, body, call, answer string }{
	{"POST", "/api/v1/nodes/a/drain", "", "drain a", "{}"},
	{"POST", "/api/v1/nodes/a/undrain", "{}", "undrain a", "{}"},
	{"DELETE", "/api/v1/nodes/a", "", "remove a", "{}"},
	{"POST", "/api/v1/partitions", `{"name":"p","replicas":2,"allowed_nodes":["a","b"]}`, "partition {p 2 [a b]}", `{"id":7}`},
	{"PUT", "/api/v1/partitions/p/leader", `{"node":"a"}`, "lead p a", "{}"},
	{"PUT", "/api/v1/pool", `{"size":5}`, "grow 5", "{}"},
	{"POST", "/api/v1/queues", `{"name":"q","partition":"p"}`, "queue q p", "{}"},
	{"POST", "/api/v1/controller/pause", "", "pause", "{}"},
	{"POST", "/api/v1/controller/resume", "", "resume", "{}"},
}

func TestOperationsReachTheCluster(t *testing.T) {
	for _, o := range publishedOperations {
		r := newRecorder(nil)
		answer := r.answer(localRequest(o.method, o.path, o.body))
		if call := r.last(); answer.Code != http.StatusOK || answer.Body.String() != o.answer+"\n" || call != o.call {
			t.Errorf("%+v: %d %s after %q", o, answer.Code, answer.Body, call)
		}
	}
}

func TestOperationsAreOnlyForLocalPrograms(t *testing.T) {
	for _, o := range publishedOperations {
		for name, change := range map[string]func(*http.Request){
			"a remote caller": func(r *http.Request) { r.RemoteAddr = "192.0.2.1:1" },
			"another name":    func(r *http.Request) { r.Host = "broker.example" },
			"another origin":  func(r *http.Request) { r.Header.Set("Origin", "http://localhost:8080") },
			"a hidden origin": func(r *http.Request) { r.Header.Set("Origin", "null") },
			"a link":          func(r *http.Request) { r.Method = http.MethodGet },
		} {
			r, request := newRecorder(nil), localRequest(o.method, o.path, o.body)
			change(request)
			if answer := r.answer(request); answer.Code < 400 || r.last() != "" {
				t.Errorf("%s %s obeyed %s: %d", o.method, o.path, name, answer.Code)
			}
		}
	}
}

func TestBadBodyChangesNothing(t *testing.T) {
	for _, body := range []string{
		`{"name":"p","replica":1}`, `{"name":`, `{"replicas":"3"}`, `{"name":"p"}{}`, `[]`,
		`{"name":"` + strings.Repeat("p", maxOperationSize) + `"}`,
	} {
		r := newRecorder(nil)
		if answer := r.answer(localRequest("POST", "/api/v1/partitions", body)); answer.Code != http.StatusBadRequest || r.last() != "" {
			t.Errorf("%.40s: %d %s", body, answer.Code, answer.Body)
		}
	}
}

func TestCallTellsRefusalsFromUnknownOutcomes(t *testing.T) {
	for failure, code := range map[error]int{
		&cluster.RefusedError{Reason: "no such node", NotFound: true}: http.StatusNotFound,
		&cluster.RefusedError{Reason: "it is the last node"}:          http.StatusConflict,
		errors.New("no quorum"):                                       0,
	} {
		server := httptest.NewServer(routes{Config{Operator: newRecorder(failure)}}.handler())
		_, err := api.Call[api.Empty](t.Context(), server.Listener.Addr().String(), api.DrainRoute, "a", api.Empty{})
		server.Close()
		refused, ok := errors.AsType[*api.RefusedError](err)
		if err == nil || err.Error() != failure.Error() || ok != (code != 0) || ok && refused.Code != code {
			t.Errorf("%v became %#v", failure, err)
		}
	}
}

func TestCallKeepsNamesWhole(t *testing.T) {
	r := newRecorder(nil)
	server := httptest.NewServer(routes{Config{Operator: r}}.handler())
	defer server.Close()
	for _, name := range []string{"a.example", "..", "a/drain", "100% ?#é"} {
		_, err := api.Call[api.Empty](t.Context(), server.Listener.Addr().String(), api.RemoveNodeRoute, name, api.Empty{})
		if call := r.last(); err != nil || call != "remove "+name {
			t.Errorf("%q: %q, %v", name, call, err)
		}
	}
}
