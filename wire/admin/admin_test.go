package admin

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/port"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixedCluster struct{ status cluster.Status }

func (c fixedCluster) Status(context.Context) cluster.Status     { return c.status }
func (c fixedCluster) Health() (cluster.Health, <-chan struct{}) { return c.status.Health, nil }

var cutOff = cluster.Status{
	ID: "1", Name: "a", ClusterID: "c", MetadataLeader: "2",
	Health: cluster.Health{Cause: cluster.CauseNoQuorum, Reason: "a cannot reach <b>"},
	Nodes: []cluster.NodeStatus{
		{ID: "1", Name: "a", Address: "a:7677", ClientAddress: "a:7676", Alive: true,
			State: cluster.NodeDraining, Zone: "z", Priority: -1, Replicas: 2, Leads: 1, Voter: true},
		{ID: "2", Name: "b", State: cluster.NodeActive},
	},
	Partitions: []cluster.PartitionStatus{
		{ID: 1, Leader: "1", Term: 4, Replicas: []string{"1", "2"}, Missing: []string{"2"},
			Name: "p", Wanted: 3, Allowed: []string{"a", "b"}, Preferred: "2", Leaving: []string{"1"},
			Joining: []cluster.JoiningReplica{{Node: "2", Behind: 7, Installing: true}},
			Faults:  []cluster.ReplicaFault{{Node: "2", Reason: "damaged"}}},
		{ID: 2},
	},
	Queues: []cluster.QueueStatus{
		{Name: "q", Partition: 1, Counted: true, Ready: 5, Held: 6, Scheduled: 7, Consumers: 8, Bytes: 9,
			Totals: state.Totals{Enqueued: 1, Acknowledged: 2, Redelivered: 3, Expired: 4, Dead: 5, Duplicates: 6, Dropped: 7}},
		{Name: "r", Partition: 2},
	},
	Subscriptions: []cluster.QueueStatus{
		{Topic: "t", Name: `durable "c" "a \"b\""`, Partition: 2},
		{Topic: "t", Name: `shared "c" "t" "x > 1"`, Partition: 2},
		{Topic: "t", Partition: 2},
	},
	Metadata: cluster.PartitionStatus{Leader: "2", Term: 2},
	Paused:   true, Waiting: "paused",
}

func serve(t *testing.T, status cluster.Status) (*Server, string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := NewServer(Config{Cluster: fixedCluster{status}, Version: "v1"})
	clientPort := port.Serve(listener, port.Config{Protocols: []port.Protocol{{Prefixes: port.HTTPPrefixes, Serve: server.ServeConn}}})
	t.Cleanup(func() {
		server.Close()
		clientPort.Close()
	})
	return server, listener.Addr().String()
}

// ask sends one request and leaves the connection open.
func ask(t *testing.T, conn net.Conn, method, path string) (*http.Response, string) {
	t.Helper()
	if _, err := io.WriteString(conn, method+" "+path+" HTTP/1.1\r\nHost: localhost\r\n\r\n"); err != nil {
		t.Fatal(err)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response, string(body)
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestRoutesOnOneConnectionUntilClose(t *testing.T) {
	server, address := serve(t, cutOff)
	conn := dial(t, address)
	for _, test := range []struct {
		method, path string
		code         int
		body         string
	}{
		{"GET", "/", 200, api.StatusPath},
		{"GET", "/healthz", 200, "ok\n"},
		{"GET", "/readyz", 503, "a cannot reach <b>\n"},
		{"GET", "/nothing", 404, ""},
		{"POST", "/healthz", 405, ""},
	} {
		response, body := ask(t, conn, test.method, test.path) //nolint:bodyclose // ask closes it
		if response.StatusCode != test.code || !strings.Contains(body, test.body) {
			t.Errorf("%s %s: %d %q", test.method, test.path, response.StatusCode, body)
		}
		if kind := response.Header.Get("Content-Type"); !strings.HasPrefix(kind, "text/plain") {
			t.Errorf("%s %s is %s", test.method, test.path, kind)
		}
	}

	server.Close()
	if n, err := conn.Read(make([]byte, 1)); err == nil {
		t.Errorf("read %d bytes after Close", n)
	}
	if err := api.CheckReady(t.Context(), address); err == nil || strings.Contains(err.Error(), "cannot reach") {
		t.Errorf("after Close: %v", err)
	}
}

func TestCheckReady(t *testing.T) {
	_, address := serve(t, cluster.Status{Health: cluster.Health{Ready: true}})
	if err := api.CheckReady(t.Context(), address); err != nil {
		t.Error(err)
	}
	_, address = serve(t, cutOff)
	if err := api.CheckReady(t.Context(), address); err == nil || err.Error() != cutOff.Health.Reason {
		t.Errorf("got %v", err)
	}
}

// Programs depend on these names: add to the document, and change nothing in it.
func TestStatusDocument(t *testing.T) {
	const published = `{
		"node": "a", "node_id": "1", "version": "v1", "ready": false, "cause": "no-quorum", "reason": "a cannot reach \u003cb\u003e",
		"cluster_id": "c", "metadata_leader": "b",
		"nodes": [
			{"name": "a", "id": "1", "address": "a:7676", "cluster_address": "a:7677", "alive": true,
				"state": "draining", "zone": "z", "priority": -1, "replicas": 2, "leads": 1, "metadata_voter": true},
			{"name": "b", "id": "2", "address": "", "cluster_address": "", "alive": false,
				"state": "active", "zone": "", "priority": 0, "replicas": 0, "leads": 0, "metadata_voter": false}],
		"partitions": [
			{"id": 1, "leader": "a", "term": 4, "replicas": ["a", "b"], "missing": ["b"],
				"name": "p", "wanted_replicas": 3, "allowed_nodes": ["a", "b"], "preferred_leader": "b",
				"joining": [{"node": "b", "entries_behind": 7, "installing_snapshot": true}], "leaving": ["a"],
				"faults": [{"node": "b", "reason": "damaged"}]},
			{"id": 2, "leader": "", "term": 0, "replicas": [], "missing": [],
				"name": "", "wanted_replicas": 0, "allowed_nodes": [], "preferred_leader": "", "joining": [], "leaving": [], "faults": []}],
		"queues": [
			{"name": "q", "partition": 1, "counts": {"ready": 5, "in_process": 6, "scheduled": 7, "bytes": 9, "consumers": 8},
				"totals": {"enqueued": 1, "acknowledged": 2, "redelivered": 3, "expired": 4, "dead": 5, "dropped": 7, "duplicates": 6}},
			{"name": "r", "partition": 2, "counts": null, "totals": null}],
		"subscriptions": [
			{"topic": "t", "name": "a \"b\"", "client_id": "c", "partition": 2, "counts": null, "totals": null},
			{"topic": "t", "name": "", "client_id": "c", "partition": 2, "counts": null, "totals": null},
			{"topic": "t", "name": "", "client_id": "", "partition": 2, "counts": null, "totals": null}],
		"metadata": {"id": 0, "leader": "b", "term": 2, "replicas": [], "missing": [],
			"name": "", "wanted_replicas": 0, "allowed_nodes": [], "preferred_leader": "", "joining": [], "leaving": [], "faults": []},
		"controller": {"paused": true, "settled": false, "waiting": "paused"}}`
	var want bytes.Buffer
	if err := json.Compact(&want, []byte(published)); err != nil {
		t.Fatal(err)
	}
	_, address := serve(t, cutOff)
	if _, got := ask(t, dial(t, address), "GET", "/api/v1/status"); got != want.String()+"\n" { //nolint:bodyclose // ask closes it
		t.Errorf("got  %swant %s", got, &want)
	}
	if status, err := api.FetchStatus(t.Context(), address); err != nil || status.Queues[0].Counts.InProcess != 6 {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestStatusIsForLoopbackOnly(t *testing.T) {
	handler := routes{Config{Cluster: fixedCluster{cutOff}}}.handler()
	for _, test := range []struct{ remote, host, path, refusal string }{
		{"127.0.0.1:1", "LOCALHOST:7676", api.StatusPath, ""},
		{"[::1]:1", "[::1]:7676", api.StatusPath, ""},
		{"127.0.0.1:1", "127.0.0.2", api.StatusPath, ""},
		{"192.0.2.1:1", "broker.example", api.HealthPath, ""},
		{"192.0.2.1:1", "localhost", api.StatusPath, "own machine"},
		{"127.0.0.1:1", "broker.example:7676", api.StatusPath, "addressed as localhost"},
		{"127.0.0.1:1", "localhost.example", api.StatusPath, "addressed as localhost"},
		{"127.0.0.1:1", "", api.StatusPath, "addressed as localhost"},
	} {
		request, answer := httptest.NewRequest(http.MethodGet, test.path, nil), httptest.NewRecorder()
		request.RemoteAddr, request.Host = test.remote, test.host
		handler.ServeHTTP(answer, request)
		want := http.StatusOK
		if test.refusal != "" {
			want = http.StatusForbidden
		}
		if answer.Code != want || !strings.Contains(answer.Body.String(), test.refusal) {
			t.Errorf("%+v: %d %s", test, answer.Code, answer.Body)
		}
	}
}

func TestFetchStatusFromSomethingElse(t *testing.T) {
	for _, handler := range []http.Handler{
		http.NotFoundHandler(),
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }),
	} {
		other := httptest.NewServer(handler)
		_, err := api.FetchStatus(t.Context(), other.Listener.Addr().String())
		other.Close()
		if err == nil || !strings.Contains(err.Error(), "not a Quorate node") {
			t.Errorf("got %v", err)
		}
	}
}
