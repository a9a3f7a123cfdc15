package admin

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/wire/admin/api"
)

func testPaths(r rig) {
	for _, c := range []struct {
		method, path string
		code         int
		kind, body   string
	}{
		{"GET", "/", 200, "text/html", "<title>"},
		{"GET", "/healthz", 200, "text/plain", "ok\n"},
		{"GET", "/readyz", 200, "text/plain", "ready\n"},
		{"GET", api.OpenAPIPath, 200, "application/json", api.OpenAPI},
		{"GET", "/api/v1/nothing", 404, "application/json", `{"error":`},
		{"POST", "/healthz", 405, "application/json", "GET"},
		{"GET", "/api/v1/destinations/queue:q/purge", 405, "application/json", "POST"},
	} {
		answer := r.raw(c.method, c.path, "", nil)
		if answer.Code != c.code || !strings.HasPrefix(answer.Header().Get("Content-Type"), c.kind) || !strings.Contains(answer.Body.String(), c.body) {
			r.Errorf("%s %s: %d %v %.200s", c.method, c.path, answer.Code, answer.Header(), answer.Body)
		}
	}
	manual := readFile(r, "../../docs/http.md")
	for _, spec := range api.Specs() {
		if !strings.Contains(manual, strings.TrimPrefix(strings.TrimPrefix(spec.Path, api.Prefix), "/destinations/{destination}")+"`") {
			r.Errorf("docs/http.md does not have %s", spec.Pattern())
		}
	}
}

func testBadRequests(r rig) {
	do(r, api.SendMessage, api.NewMessage{DestinationRef: queue("bad")})
	const purge = "/api/v1/destinations/queue:bad/purge"
	for _, c := range [][4]string{
		{"POST", purge, `{"selecter":"n = 1"}`, "selecter"},
		{"POST", purge + "?selector=n%3D1", "", "selector"},
		{"POST", purge, `{"selector":`, "EOF"},
		{"POST", purge, `{"selector":1}`, "selector"},
		{"POST", purge, `{}{}`, "more than one"},
		{"POST", purge, `{"selector":"` + strings.Repeat(" ", int(usual.body)) + `"}`, "limit"},
		{"POST", "/api/v1/destinations/bad/purge", "", "queue:NAME"},
		{"POST", "/api/v1/destinations/subscription:AAAA/purge", "", "no subscription"},
		{"GET", "/api/v1/destinations?limit=1001", "", "at most 1000"},
		{"GET", "/api/v1/destinations?limit=-1", "", "limit"},
		{"GET", "/api/v1/destinations?limit=1&limit=2", "", "twice"},
		{"GET", "/api/v1/destinations?sort=colour", "", "depth"},
		{"GET", "/api/v1/connections?cursor=*", "", "cursor"},
		{"GET", "/api/v1/destinations/queue:bad/messages?cursor=x", "", "cursor"},
		{"GET", "/api/v1/destinations/queue:bad/messages?state=dead", "", "in_process"},
	} {
		if answer := r.raw(c[0], c[1], c[2], nil); answer.Code/100 != 4 || !strings.Contains(answer.Body.String(), c[3]) {
			r.Errorf("%s %s %.40s: %d %s", c[0], c[1], c[2], answer.Code, answer.Body)
		}
	}
	r.want("what is left", do(r, api.GetDestination, queue("bad")).Depth, 1)
}

// strangers are the ways in which a request is not that of a program on the node's machine.
var strangers = map[string]func(*http.Request){
	"a remote caller": func(r *http.Request) { r.RemoteAddr = "192.0.2.1:1" },
	"another name":    func(r *http.Request) { r.Host = "localhost.example" },
	"a proxy":         func(r *http.Request) { r.Header.Set("X-Forwarded-For", "192.0.2.1") },
	"another origin":  func(r *http.Request) { r.Header.Set("Origin", "http://localhost:8080") },
	"a hidden origin": func(r *http.Request) { r.Header.Set("Origin", "null") },
}

func testStrangers(r rig) {
	guest := api.Credentials{User: "guest", Password: "guest"}
	token := do(r, api.Login, guest).Token
	for name, stranger := range strangers {
		for _, authorization := range []string{"", "Basic Z3Vlc3Q6Z3Vlc3Q=", "Bearer " + token} {
			for _, endpoint := range newRouter(r.config).endpoints {
				spec := endpoint.spec
				if spec.Access == api.Public {
					continue
				}
				answer := r.raw(spec.Method, spec.Path, "", func(request *http.Request) {
					request.Header.Set("Authorization", authorization)
					stranger(request)
				})
				if answer.Code != http.StatusUnauthorized && answer.Code != http.StatusForbidden {
					r.Errorf("%s answered %s with %.6q: %d", spec.Pattern(), name, authorization, answer.Code)
				}
			}
		}
		if answer := r.raw(http.MethodPost, api.Login.Path, string(plainJSON(guest)), stranger); answer.Code/100 != 4 {
			r.Errorf("%s logged in as guest: %d", name, answer.Code)
		}
		r.want("health for "+name, r.raw(http.MethodGet, api.HealthPath, "", stranger).Code, http.StatusOK)
	}
	ownPage := func(request *http.Request) {
		request.Header.Set("Origin", "http://"+request.Host)
		request.Header.Set("Authorization", "Bearer "+token)
	}
	r.want("the node's own page", r.raw(http.MethodGet, api.WhoAmI.Path, "", ownPage).Code, http.StatusOK)
}

func TestHijackedConnectionLastsUntilClose(t *testing.T) {
	hijacked := make(chan net.Conn, 1)
	server := NewServer(Config{Mounts: map[string]http.Handler{"/raw": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		hijacked <- conn
	})}})
	near, far := net.Pipe()
	served := make(chan struct{})
	go func() {
		defer close(served)
		server.ServeConn(far)
	}()
	_, _ = io.WriteString(near, "GET /raw HTTP/1.1\r\nHost: localhost\r\n\r\n")
	go func() { _, _ = io.WriteString(<-hijacked, "hello\n") }()
	if line, err := bufio.NewReader(near).ReadString('\n'); line != "hello\n" {
		t.Errorf("read %q, %v", line, err)
	}
	server.Close()
	<-served
	if _, err := near.Read(make([]byte, 1)); err == nil {
		t.Error("the connection is open after Close")
	}
}
