package admin

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/samber/lo"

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
	return pageOfSorted(sortByKey(items, key), p, func(*Item) bool { return true })
}

type keyed[Item any] struct {
	key  string
	item *Item
}

func sortByKey[Item any](items []Item, key func(*Item) string) []keyed[Item] {
	sorted := make([]keyed[Item], len(items))
	for i := range items {
		sorted[i] = keyed[Item]{key(&items[i]), &items[i]}
	}
	slices.SortFunc(sorted, func(a, b keyed[Item]) int { return strings.Compare(a.key, b.key) })
	return sorted
}

// pageOfSorted is PageOf for the wanted items of a sorted list. It copies only those on the page.
func pageOfSorted[Item any](sorted []keyed[Item], p api.Paging, wanted func(*Item) bool) (api.Page[Item], error) {
	limit, err := limitOf(p)
	if err != nil {
		return api.Page[Item]{}, err
	}
	after, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil {
		return api.Page[Item]{}, errBadCursor
	}
	first := sort.Search(len(sorted), func(i int) bool { return sorted[i].key > string(after) })
	page, last := api.Page[Item]{Items: []Item{}, Total: new(0)}, ""
	for i, k := range sorted {
		if !wanted(k.item) {
			continue
		}
		switch *page.Total++; {
		case i < first:
		case len(page.Items) < limit:
			page.Items, last = append(page.Items, *k.item), k.key
		case page.Next == "":
			page.Next = cursorOf(last)
		}
	}
	return page, nil
}

// greatestFirst returns the numbers below count in the order of a measure. Ties stay in their own order.
func greatestFirst(count int, measure func(int) int64) []int {
	values, order := lo.Times(count, measure), lo.Range(count)
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(values[b], values[a]), a-b) })
	return order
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
