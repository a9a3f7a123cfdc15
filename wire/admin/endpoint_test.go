package admin

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/wire/admin/api"
)

func FuzzRequest(f *testing.F) {
	f.Add("limit=7&selector=a%3D1&cursor=x", `{"destination":"queue:a","settings":{"max_messages":"5"}}`)
	f.Add("limit=-1&limit=2&%zz", `{"destination":"topic:a.*"}{}`)
	f.Fuzz(func(t *testing.T, query, body string) {
		allocation.Bound(t, allocation.Usual)
		var q api.MessageQuery
		if err := api.ListMessages.ReadParameters(&http.Request{URL: &url.URL{RawQuery: query}}, &q); err == nil && q.Limit < 0 {
			t.Errorf("%q gave %+v", query, q)
		}
		var given api.Entry
		if decodeBody(strings.NewReader(body), &given) != nil {
			return
		}
		entry, err := ParseEntry(given)
		if err != nil {
			return
		}
		if again, err := ParseEntry(entryDocument(entry)); err != nil || again.Destination != entry.Destination || !again.Values.Equal(entry.Values) {
			t.Errorf("%+v comes back as %+v, %v", entry, again, err)
		}
	})
}
