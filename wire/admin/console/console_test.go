package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func get(target, etag string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	Handler().ServeHTTP(answer, request)
	return answer
}

var (
	reference = regexp.MustCompile(`(?m)(?:^import .* from '|<(?:link|script) .*(?:href|src)=")([^'"]+)`)
	unsafeUse = regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(`)
)

func TestThePageReachesEveryFileAndNothingElse(t *testing.T) {
	reached := map[string]bool{"/index.html": true}
	for queue := []string{"/index.html"}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		answer := get(name, "")
		if answer.Code != http.StatusOK || answer.Header().Get("Content-Type") == "" || answer.Header().Get("Content-Security-Policy") != policy {
			t.Errorf("%s: status %d, headers %v", name, answer.Code, answer.Header())
		}
		if use := unsafeUse.FindString(answer.Body.String()); use != "" {
			t.Errorf("%s uses %s", name, use)
		}
		for _, match := range reference.FindAllStringSubmatch(answer.Body.String(), -1) {
			if next := path.Join(path.Dir(name), match[1]); !reached[next] {
				reached[next], queue = true, append(queue, next)
			}
		}
	}
	err := fs.WalkDir(assets, "assets", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !reached[strings.TrimPrefix(name, "assets")] {
			t.Errorf("nothing uses %s", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnUnchangedFileIsNotSentAgain(t *testing.T) {
	etag := get("/", "").Header().Get("ETag")
	if same, other := get("/", etag).Code, get("/js/main.js", etag).Code; same != http.StatusNotModified || other != http.StatusOK {
		t.Errorf("the same file: %d, another: %d", same, other)
	}
}

func TestOnlyFilesAreServed(t *testing.T) {
	for _, target := range []string{"/js", "/js/", "/missing", "/../console.go", "/js/../index.html"} {
		if code := get(target, "").Code; code != http.StatusNotFound {
			t.Errorf("%s: status %d", target, code)
		}
	}
}
