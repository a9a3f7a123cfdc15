// Package api holds the routes and JSON documents of a node's HTTP interface,
// and the client's side of them. A released route or field never changes its
// name or meaning; new ones may be added.
//
// openapi.json is written from the routes, types and comments here, by
// go test -run OpenAPI -update.
package api

import (
	_ "embed" // for OpenAPI
	"reflect"
	"slices"
	"strings"
)

// The paths that lie outside the JSON routes.
const (
	HealthPath  = "/healthz"
	ReadyPath   = "/readyz"
	MetricsPath = "/metrics"
	OpenAPIPath = Prefix + "/openapi.json"

	// Prefix begins the path of every route.
	Prefix = "/api/v1"
)

// OpenAPI describes every route.
//
//go:embed openapi.json
var OpenAPI string

// Access is the least role that a route asks of its caller.
type Access string

// The kinds of access. An admin may do all that a monitor may.
const (
	Public  Access = "public"
	AnyUser Access = "user"
	Monitor Access = "monitor"
	Admin   Access = "admin"
)

// Spec describes a route.
type Spec struct {
	// Name is the operation's ID in OpenAPI, and what the log calls it.
	Name         string
	Method, Path string
	Access       Access
	// Request's fields go in the path or the query if they are tagged so, and else in a JSON body.
	Request, Answer reflect.Type
}

// Pattern returns the route as net/http matches it.
func (s Spec) Pattern() string { return s.Method + " " + s.Path }

// Route is a Spec with its types.
type Route[Request, Answer any] struct{ Spec }

var specs []Spec

// Specs returns every route.
func Specs() []Spec { return slices.Clone(specs) }

func route[Request, Answer any](name, pattern string, access Access) Route[Request, Answer] {
	method, path, _ := strings.Cut(pattern, " ")
	spec := Spec{name, method, Prefix + path, access, reflect.TypeFor[Request](), reflect.TypeFor[Answer]()}
	specs = append(specs, spec)
	return Route[Request, Answer]{spec}
}

// Empty is a request or an answer with nothing to say.
type Empty struct{}

// Error is the body of every failure. With a status from 400 to 499 nothing
// was done; with 503 the outcome is unknown.
type Error struct {
	// Error is a sentence for people.
	Error string `json:"error"`
	// AdminPort comes with status 421: the node serves the API on that port instead.
	AdminPort int `json:"admin_port,omitempty"`
}

// The sizes of a page.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// Paging asks for one page of a list.
type Paging struct {
	// Cursor is "next" from the page before, or absent for the first.
	Cursor string `json:"-" query:"cursor"`
	// Limit is the most items to return, up to 1,000. The default is 100.
	Limit int `json:"-" query:"limit"`
}

// Search asks for one page of those items that contain a text.
type Search struct {
	Paging
	// Search is looked for in names, in any letter case.
	Search string `json:"-" query:"search"`
}

// Page is a part of a list. It may be short, or empty, without being the last.
type Page[Item any] struct {
	Items []Item `json:"items"`
	// Next is the cursor of the following page, or empty after the last.
	Next string `json:"next"`
	// Total counts the items on all pages. It is absent where counting would mean reading them.
	Total *int `json:"total,omitempty"`
	// Warnings say what is missing because a node or a partition did not answer.
	Warnings []string `json:"warnings,omitempty"`
}
