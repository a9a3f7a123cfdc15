package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	fencedCode   = regexp.MustCompile("(?ms)^```.*?^```")
	markdownLink = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\p{L}\p{N}_ -]`)
	// repositoryPath matches `dir/file.go`, and also the name in "`Type.Method` in `dir/file.go`".
	repositoryPath = regexp.MustCompile("(?:`(?:\\w+\\.)*(\\w+)`\\s+in\\s+)?`([\\w.-]+/[\\w./-]*)`")
)

// readProse returns a Markdown file without its fenced code.
func readProse(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return fencedCode.ReplaceAllString(string(text), "")
}

// hasAnchor reports whether a heading of the page gets that anchor under GitHub's rules.
func hasAnchor(page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

// markdownFiles leaves out the directories that tools and builds fill.
func markdownFiles(t *testing.T) []string {
	t.Helper()
	var files []string
	err := filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == moduleRoot {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && (strings.HasPrefix(name, ".") || name == "node_modules" || name == "bin" || name == "dist") {
			return filepath.SkipDir
		}
		if filepath.Ext(name) == ".md" {
			files = append(files, path)
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d Markdown files: %v", len(files), err)
	}
	return files
}

func TestDocsLinkToWhatExists(t *testing.T) {
	for _, page := range markdownFiles(t) {
		for _, link := range markdownLink.FindAllStringSubmatch(readProse(t, page), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link[1], err)
			} else if anchor != "" && !hasAnchor(readProse(t, target), anchor) {
				t.Errorf("%s links to %s, but there is no such heading", page, link[1])
			}
		}
	}
}

func TestDocsNameCodeThatExists(t *testing.T) {
	for _, page := range []string{"contributing.md", "architecture.md", "glossary.md"} {
		for _, match := range repositoryPath.FindAllStringSubmatch(readProse(t, filepath.Join(moduleRoot, "docs/internals", page)), -1) {
			name, path := match[1], filepath.Join(moduleRoot, match[2])
			info, err := os.Stat(path)
			if err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			if name == "" || info.IsDir() {
				continue
			}
			source, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if !regexp.MustCompile(`\b` + name + `\b`).Match(source) {
				t.Errorf("%s: %s has no %s", page, match[2], name)
			}
		}
	}
}
