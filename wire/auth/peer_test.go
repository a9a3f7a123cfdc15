package auth

import (
	"net"
	"net/http"
	"testing"
)

func TestOnlyThisMachinesOwnRequestsAreLocal(t *testing.T) {
	const loopback = "127.0.0.1:50000"
	for _, c := range []struct {
		remote, host, header, value string
		local, cross                bool
	}{
		{loopback, "localhost:7676", "", "", true, false},
		{"[::1]:1", "[::1]:7676", "", "", true, false},
		{loopback, "LOCALHOST", "Origin", "http://localhost", true, false},
		{loopback, "127.0.0.1:7676", "Origin", "https://127.0.0.1:7676", true, false},
		{loopback, "localhost:7676", "Origin", "localhost", true, false},
		{loopback, "localhost:7676", "Sec-Fetch-Site", "same-origin", true, false},
		{"192.0.2.1:1", "localhost:7676", "", "", false, false},
		{"", "localhost:7676", "", "", false, false},
		{loopback, "", "", "", false, false},
		{loopback, "rebound.example:7676", "Origin", "http://rebound.example:7676", false, false},
		{loopback, "localhost.example", "", "", false, false},
		{loopback, "localhost:7676", "X-Forwarded-For", "192.0.2.1", false, false},
		{loopback, "localhost:7676", "Forwarded", "for=192.0.2.1", false, false},
		{loopback, "localhost:7676", "Origin", "http://page.example", false, true},
		{loopback, "localhost:7676", "Origin", "http://localhost:3000", false, true},
		{loopback, "localhost:7676", "Origin", "null", false, true},
		{loopback, "localhost:7676", "Origin", "file://", false, true},
		{loopback, "localhost:7676", "Sec-Fetch-Site", "cross-site", false, true},
		{loopback, "localhost:7676", "Sec-Fetch-Site", "same-site", false, true},
	} {
		r := &http.Request{RemoteAddr: c.remote, Host: c.host, Header: http.Header{c.header: {c.value}}}
		if p := PeerOfRequest(r); p.Local != c.local || p.CrossOrigin != c.cross {
			t.Errorf("%+v gives %+v", c, p)
		}
	}
}

func TestConnectionWithoutAnAddressIsNotLocal(t *testing.T) {
	conn, other := net.Pipe()
	defer conn.Close()
	defer other.Close()
	if p := PeerOf(conn); p.Local {
		t.Fatalf("got %+v", p)
	}
}
