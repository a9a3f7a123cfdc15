package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/wire/client"
)

func testListenPost(t *testing.T, address string) {
	requests := make(chan *http.Request, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.URL.Path != "/hook":
			t.Errorf("a redirect was followed to %s", r.URL)
		case r.Header.Get("JMS-Delivery-Count") == "1":
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		case r.Header.Get("JMS-Delivery-Count") == "2":
			fmt.Fprint(w, strings.Repeat("x", 101))
		default:
			requests <- r
			w.Header().Set("Content-Type", "text/csv")
			fmt.Fprintf(w, "got %s", body)
		}
	}))
	t.Cleanup(server.Close)
	l := startListen(t, address, "--post", server.URL+"/hook", "--header", "Authorization: Bearer t",
		"--max-output", "100", "--set", "content_type_property=type")
	m := awkwardMessage()
	if reply, body := l.ask(l.queue, m); !strings.HasPrefix(body, "got $(touch") || reply.Properties["type"].String() != "text/csv" {
		t.Errorf("the reply is %q with %v", body, reply.Properties)
	}
	l.awaitLog("status 302", 1)
	l.awaitLog("max_output", 1)
	headers := (<-requests).Header
	for name, want := range map[string]string{
		"Authorization": "Bearer t", "Content-Type": "text/plain; charset=utf-8", "X-Extra": "", "X-Name": "", "X-Type": "",
		"JMS-Correlation-ID": "c%0D%0AX-Extra:%201", "JMS-Destination": "queue:" + l.queue, "JMS-Redelivered": "true",
	} {
		if got := headers.Get(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	properties, err := url.ParseQuery(headers.Get("JMS-Properties"))
	l.must(err)
	for name, value := range m.Properties {
		if properties.Get(name) != value.String() || len(properties) != len(m.Properties) {
			t.Errorf("property %q is not among %q", name, properties)
		}
	}
	m.SetProperty("type", client.StringValue("Text/XML; charset=utf-8"))
	l.ask(l.queue, m)
	if got := (<-requests).Header.Get("Content-Type"); got != "text/xml; charset=utf-8" {
		t.Errorf("the content type is %q", got)
	}
}
