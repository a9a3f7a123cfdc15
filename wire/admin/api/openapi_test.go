package api

import (
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "rewrite openapi.json")

type object = map[string]any

// describer builds the OpenAPI document from the routes, their types, and the comments on both.
type describer struct {
	t *testing.T
	// comments are by a route's name, a type's, or TYPE.FIELD.
	comments map[string]string
	schemas  object
}

func (d *describer) readComments() {
	files, _ := filepath.Glob("*.go")
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			d.t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok {
				for _, spec := range group.Specs {
					d.readSpec(group, spec)
				}
			}
		}
	}
}

func (d *describer) readSpec(group *ast.GenDecl, spec ast.Spec) {
	oneLine := func(c *ast.CommentGroup) string { return strings.Join(strings.Fields(c.Text()), " ") }
	switch spec := spec.(type) {
	case *ast.TypeSpec:
		d.comments[spec.Name.Name] = oneLine(group.Doc)
		if structure, ok := spec.Type.(*ast.StructType); ok {
			for _, field := range structure.Fields.List {
				for _, name := range field.Names {
					d.comments[spec.Name.Name+"."+name.Name] = oneLine(field.Doc)
				}
			}
		}
	case *ast.ValueSpec:
		if len(spec.Values) != 1 {
			return
		}
		if call, ok := spec.Values[0].(*ast.CallExpr); ok && len(call.Args) == 3 {
			if literal, ok := call.Args[0].(*ast.BasicLit); ok {
				name, _ := strconv.Unquote(literal.Value)
				comment := spec.Doc
				if comment == nil {
					comment = group.Doc
				}
				if text := strings.TrimPrefix(oneLine(comment), spec.Names[0].Name+" "); text != "" {
					d.comments[name] = strings.ToUpper(text[:1]) + text[1:]
				}
			}
		}
	}
}

// fieldComment looks in the embedded type that declares the field.
func (d *describer) fieldComment(of reflect.Type, field reflect.StructField) string {
	if path := field.Index; len(path) > 1 {
		of = of.FieldByIndex(path[:len(path)-1]).Type
	}
	name, _, _ := strings.Cut(of.Name(), "[")
	return d.comments[name+"."+field.Name]
}

func described(o object, text string) object {
	if text != "" {
		o["description"] = text
	}
	return o
}

func (d *describer) schema(of reflect.Type) object {
	switch of {
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	}
	switch of.Kind() {
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Int, reflect.Int32, reflect.Int64, reflect.Uint32, reflect.Uint64:
		return object{"type": "integer", "format": "int64"}
	case reflect.Float64:
		return object{"type": "number"}
	case reflect.Slice:
		return object{"type": "array", "items": d.schema(of.Elem())}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": d.schema(of.Elem())}
	case reflect.Pointer:
		return object{"oneOf": []object{d.schema(of.Elem()), {"type": "null"}}}
	case reflect.Struct:
		return d.structure(of)
	}
	d.t.Fatalf("no schema for %v", of)
	return nil
}

var genericName = regexp.MustCompile(`^(\w+)\[.*\.(\w+)\]$`)

func bodyFields(of reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(of), func(f reflect.StructField) bool { return f.Anonymous || f.Tag.Get("json") == "-" })
}

func (d *describer) structure(of reflect.Type) object {
	name := genericName.ReplaceAllString(of.Name(), "$2$1")
	if d.schemas[name] == nil {
		properties, required := object{}, []string{}
		for _, field := range bodyFields(of) {
			key, optional, _ := strings.Cut(field.Tag.Get("json"), ",")
			if key == "" {
				d.t.Errorf("%v.%s has no JSON name", of, field.Name)
			}
			if properties[key] = described(d.schema(field.Type), d.fieldComment(of, field)); optional == "" {
				required = append(required, key)
			}
		}
		base, _, _ := strings.Cut(of.Name(), "[")
		d.schemas[name] = described(object{"type": "object", "properties": properties, "required": required}, d.comments[base])
	}
	return object{"$ref": "#/components/schemas/" + name}
}

func (d *describer) content(of reflect.Type) object {
	if of == reflect.TypeFor[Backup]() {
		return object{BackupType: object{}}
	}
	return object{"application/json": object{"schema": d.schema(of)}}
}

func (d *describer) operation(spec Spec) object {
	if d.comments[spec.Name] == "" {
		d.t.Errorf("the route %s has no comment", spec.Name)
	}
	operation := object{
		"operationId": spec.Name, "summary": d.comments[spec.Name], "x-role": spec.Access,
		"responses": object{
			"200":     object{"description": "Done.", "content": d.content(spec.Answer)},
			"default": object{"$ref": "#/components/responses/Failure"},
		},
	}
	var list []object
	unfilled := spec.Path
	for _, p := range parameters(spec.Request) {
		in := "query"
		if p.inPath {
			in, unfilled = "path", strings.Replace(unfilled, "{"+p.name+"}", "", 1)
		}
		entry := object{"name": p.name, "in": in, "required": p.inPath, "schema": d.schema(p.field.Type)}
		list = append(list, described(entry, d.fieldComment(spec.Request, p.field)))
	}
	if strings.Contains(unfilled, "{") {
		d.t.Errorf("%v has no field for a wildcard of %s", spec.Request, spec.Path)
	}
	if list != nil {
		operation["parameters"] = list
	}
	if len(bodyFields(spec.Request)) > 0 {
		if spec.Method == http.MethodGet || spec.Method == http.MethodDelete {
			d.t.Errorf("%s cannot have a body", spec.Pattern())
		}
		operation["requestBody"] = object{"content": d.content(spec.Request)}
	}
	if spec.Access == Public {
		operation["security"] = []object{}
	}
	return operation
}

func TestOpenAPIDescribesTheRoutesAndTypes(t *testing.T) {
	d := &describer{t: t, comments: map[string]string{}, schemas: object{}}
	d.readComments()
	paths := map[string]object{}
	for _, spec := range Specs() {
		if paths[spec.Path] == nil {
			paths[spec.Path] = object{}
		}
		paths[spec.Path][strings.ToLower(spec.Method)] = d.operation(spec)
	}
	document, err := json.MarshalIndent(object{
		"openapi": "3.1.0",
		"info": object{
			"title": "Quorate", "version": "1",
			"description": "Every node answers for the whole cluster. x-role is the least role that an operation needs. " +
				"While the cluster has no users, a caller on loopback needs no login.",
		},
		"security": []object{{"basic": []string{}}, {"token": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas":         d.schemas,
			"responses":       object{"Failure": object{"description": d.comments["Error"], "content": d.content(reflect.TypeFor[Error]())}},
			"securitySchemes": object{"basic": object{"type": "http", "scheme": "basic"}, "token": object{"type": "http", "scheme": "bearer"}},
		},
	}, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	if document = append(document, '\n'); *update {
		if err := os.WriteFile("openapi.json", document, 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(document) != OpenAPI {
		t.Error("openapi.json differs from the routes and types; rewrite it with: go test ./wire/admin/api -run OpenAPI -update")
	}
}
