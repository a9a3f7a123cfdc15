package api

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func against(t *testing.T, pattern string, handler http.HandlerFunc) Client {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc(pattern, handler)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return Client{Address: server.Listener.Addr().String()}
}

func answering(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func TestParametersArriveWhole(t *testing.T) {
	arrived := make(chan MessageQuery, 1)
	c := against(t, ListMessages.Pattern(), func(w http.ResponseWriter, r *http.Request) {
		var q MessageQuery
		if err := ListMessages.ReadParameters(r, &q); err != nil {
			t.Error(err)
		}
		arrived <- q
		answering(http.StatusOK, "{}")(w, r)
	})
	for _, text := range []string{"a.example", "..", "a/messages", "100% ?#é+&x=;", "temporary_destination://queue/{destination}/1"} {
		sent := MessageQuery{DestinationRef: DestinationRef{text}, Paging: Paging{Cursor: text, Limit: 7}, Selector: text}
		if _, err := ListMessages.Call(t.Context(), c, sent); err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got := <-arrived; got != sent {
			t.Errorf("%+v arrived as %+v", sent, got)
		}
	}
}

func TestCallTellsRefusalsFromUnknownOutcomes(t *testing.T) {
	for code, refusal := range map[int]bool{http.StatusNotFound: true, http.StatusConflict: true, http.StatusServiceUnavailable: false} {
		_, err := DrainNode.Call(t.Context(), against(t, "/", answering(code, `{"error":"why"}`)), NodeRef{"a"})
		if refused, ok := errors.AsType[*RefusedError](err); err == nil || err.Error() != "why" || ok != refusal || ok && refused.Code != code {
			t.Errorf("%d became %#v", code, err)
		}
	}
}

func TestAnswersOfSomethingElse(t *testing.T) {
	for _, handler := range []http.HandlerFunc{http.NotFound, answering(http.StatusOK, "{}"), answering(http.StatusOK, "<html>")} {
		c := against(t, "/", handler)
		if _, err := c.Status(t.Context()); err == nil || !strings.Contains(err.Error(), "not a Quorate node") {
			t.Errorf("status: %v", err)
		}
		if _, err := c.OpenBackup(t.Context()); err == nil || !strings.Contains(err.Error(), "not a Quorate node") {
			t.Errorf("backup: %v", err)
		}
	}
}
