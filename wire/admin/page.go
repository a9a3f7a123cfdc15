package admin

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/wire/admin/api"
)

var errBadCursor = invalid(errors.New("cursor: it is not the \"next\" of a page of this list"))

func limitOf(p api.Paging) (int, error) {
	if p.Limit > api.MaxLimit {
		return 0, invalid(fmt.Errorf("limit: a page has at most %d items", api.MaxLimit))
	}
	return cmp.Or(p.Limit, api.DefaultLimit), nil
}

// PageOf returns the page that p asks for, in the order of a key that no two items share.
// The cursor is a key, so items that come and go shift no others between pages.
func PageOf[Item any](items []Item, p api.Paging, key func(*Item) string) (api.Page[Item], error) {
	limit, err := limitOf(p)
	if err != nil {
		return api.Page[Item]{}, err
	}
	after, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil {
		return api.Page[Item]{}, errBadCursor
	}
	type keyed struct {
		key  string
		item *Item
	}
	var rest []keyed
	for i := range items {
		if k := key(&items[i]); k > string(after) {
			rest = append(rest, keyed{k, &items[i]})
		}
	}
	slices.SortFunc(rest, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	page := api.Page[Item]{Total: new(len(items))}
	if len(rest) > limit {
		rest, page.Next = rest[:limit], cursorOf(rest[limit-1].key)
	}
	page.Items = convert(rest, func(k keyed) Item { return *k.item })
	return page, nil
}

func cursorOf(key string) string { return base64.RawURLEncoding.EncodeToString([]byte(key)) }

// searchPage pages the items whose name contains what is sought. It reorders items.
func searchPage[Item any](items []Item, q api.Search, name func(*Item) string) (api.Page[Item], error) {
	return PageOf(slices.DeleteFunc(items, func(item Item) bool { return !found(q.Search, name(&item)) }), q.Paging, name)
}

// found reports whether any of the texts contains sought, in any letter case.
func found(sought string, texts ...string) bool {
	sought = strings.ToLower(sought)
	return sought == "" || slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), sought) })
}
