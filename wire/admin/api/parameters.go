package api

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// parameter is a field of a request that travels in its URL.
type parameter struct {
	name   string
	inPath bool
	field  reflect.StructField
}

// parameters also finds a field that has the name of the struct that it is embedded with, which Go hides.
func parameters(request reflect.Type) (all []parameter) {
	for field := range request.Fields() {
		if path, query := field.Tag.Get("path"), field.Tag.Get("query"); path+query != "" {
			all = append(all, parameter{path + query, path != "", field})
		} else if field.Anonymous {
			for _, inner := range parameters(field.Type) {
				inner.field.Index = slices.Concat(field.Index, inner.field.Index)
				all = append(all, inner)
			}
		}
	}
	return all
}

// Target returns the path and the query of a request.
func (r Route[Request, Answer]) Target(request Request) string {
	path, query := r.Path, url.Values{}
	for _, p := range parameters(r.Request) {
		value := reflect.ValueOf(request).FieldByIndex(p.field.Index)
		if text := fmt.Sprint(value); p.inPath {
			// A name of dots would otherwise be taken for a step in the path.
			path = strings.Replace(path, "{"+p.name+"}", strings.ReplaceAll(url.PathEscape(text), ".", "%2E"), 1)
		} else if !value.IsZero() {
			query.Set(p.name, text)
		}
	}
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

// ReadParameters fills in what a request has in its URL. It refuses an unknown
// parameter: a misspelt one must not fall back to a default.
func (r Route[Request, Answer]) ReadParameters(from *http.Request, request *Request) error {
	query, err := url.ParseQuery(from.URL.RawQuery)
	if err != nil {
		return fmt.Errorf("the query: %w", err)
	}
	for _, p := range parameters(r.Request) {
		text := from.PathValue(p.name)
		if !p.inPath {
			if len(query[p.name]) > 1 {
				return fmt.Errorf("the parameter %s is given twice", p.name)
			}
			text = query.Get(p.name)
			delete(query, p.name)
		}
		if err := setParameter(reflect.ValueOf(request).Elem().FieldByIndex(p.field.Index), text); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	if len(query) > 0 {
		return fmt.Errorf("unknown parameter %q", slices.Sorted(maps.Keys(query))[0])
	}
	return nil
}

func setParameter(field reflect.Value, text string) error {
	switch {
	case text == "":
	case field.Kind() == reflect.Int:
		n, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return fmt.Errorf("%q is not a whole number of at least 0", text)
		}
		field.SetInt(int64(n))
	case field.Kind() == reflect.Bool:
		truth, err := strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		field.SetBool(truth)
	default:
		field.SetString(text)
	}
	return nil
}
