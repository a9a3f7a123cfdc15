package settings

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A list has commas between its items, and spaces around an item do not count. A name may hold both,
// so an item may be written in double quotes, with a backslash before each quote or backslash in it.

// maxItems bounds the aliases, roles or routes of one destination.
const maxItems = 256

// SplitList returns the items of a list as they are written, with any quotes.
func SplitList(text string) (items []string) {
	for text != "" {
		text = strings.TrimSpace(text)
		quoted := quotedPrefix(text)
		rest, after, _ := strings.Cut(text[len(quoted):], ",")
		if item := strings.TrimSpace(text[:len(quoted)+len(rest)]); item != "" {
			items = append(items, item)
		}
		text = after
	}
	return items
}

// quotedPrefix returns the string in double quotes with which text begins, or "".
func quotedPrefix(text string) (quoted string) {
	if strings.HasPrefix(text, `"`) {
		quoted, _ = strconv.QuotedPrefix(text) // an error leaves it empty
	}
	return quoted
}

func quote(item string) string {
	if strings.Contains(item, ",") || strings.HasPrefix(item, `"`) || strings.TrimSpace(item) != item {
		return strconv.Quote(item)
	}
	return item
}

func unquote(item string) string {
	if text, err := strconv.Unquote(item); err == nil && item[0] == '"' {
		return text
	}
	return item
}

// parseList reads a list, and leaves out repeats.
func parseList[T comparable](text string, parse func(string) (T, error)) ([]T, error) {
	var items []T
	for _, part := range SplitList(text) {
		item, err := parse(unquote(part))
		if err != nil {
			return nil, err
		}
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
		if len(items) > maxItems {
			return nil, fmt.Errorf("the list has more than %d items", maxItems)
		}
	}
	return items, nil
}

func formatList[T any](items []T) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = quote(fmt.Sprint(item))
	}
	return strings.Join(parts, ",")
}
