// Package console serves the web console: static files, embedded in the binary,
// that use the HTTP API and nothing else.
//
// Invariants:
//
//   - The files are served as they are written. Nothing builds them.
//   - They hold no data, so any caller may have them. The API checks every request.
//   - The browser is told to load nothing from another origin, and to refuse
//     every way of turning a string into markup or a script.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

//go:embed assets
var assets embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// mediaTypes is used in place of the machine's table, which may be wrong about scripts.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves the console at the root of its origin.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, request *http.Request) {
	name := request.URL.Path
	if name == "/" {
		name = "/index.html"
	}
	content, err := assets.ReadFile("assets" + name)
	if err != nil {
		http.Error(w, "There is no such page. The console is at /.", http.StatusNotFound)
		return
	}
	digest := sha256.Sum256(content)
	header := w.Header()
	header.Set("Content-Type", mediaTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("Referrer-Policy", "no-referrer")
	// A browser asks each time, so that it never mixes the files of two releases.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, digest[:12]))
	http.ServeContent(w, request, name, time.Time{}, bytes.NewReader(content))
}
