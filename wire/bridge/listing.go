package bridge

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/wire/admin"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// listMethod asks a node for its own bridges.
var listMethod = rpc.Method[rpc.None, []api.Bridge]{Name: "bridge.list"}

func (m *Manager) localRows() []api.Bridge {
	m.mu.Lock()
	defer m.mu.Unlock()
	return lo.MapToSlice(m.bridges, func(_ string, b *bridge) api.Bridge { return b.status.document() })
}

// Endpoints implements the API's routes for bridges.
func (m *Manager) Endpoints() []admin.Endpoint {
	return []admin.Endpoint{admin.Implement(api.ListBridges, m.list)}
}

func (m *Manager) list(c *admin.Call, q api.Search) (api.Page[api.Bridge], error) {
	rows := map[string]api.Bridge{}
	for id, s := range specsOf(m.env.Node.ClusterID(), m.env.Node.Catalog()) {
		rows[id] = s.document()
	}
	var warnings []string
	for _, answer := range listMethod.CallAll(c, m.env.Peers, rpc.None{}) {
		if answer.Err != nil {
			warnings = append(warnings, fmt.Sprintf("node %s did not answer: %v", answer.Name, answer.Err))
		}
		for _, row := range answer.Value {
			if row.Since.After(rows[row.ID].Since) { // the previous node may not have stopped it yet
				rows[row.ID] = row
			}
		}
	}
	maps.DeleteFunc(rows, func(_ string, b api.Bridge) bool {
		text := strings.Join(append([]string{b.Destination, b.State, b.Node}, b.Routes...), "\n")
		return !strings.Contains(strings.ToLower(text), strings.ToLower(q.Search))
	})
	page, err := admin.PageOf(slices.Collect(maps.Values(rows)), q.Paging, func(b *api.Bridge) string {
		return b.Destination + " " + b.Direction + " " + b.ID
	})
	page.Warnings = warnings
	return page, err
}

// Metrics adds those of the bridges on this node to a scrape.
func (m *Manager) Metrics(e *admin.Exposition) {
	rows := m.localRows()
	family := func(name string, kind admin.MetricType, help string, value func(api.Bridge) uint64) {
		e.Family("quorate_bridge_"+name, kind, help)
		for _, b := range rows {
			e.Sample(float64(value(b)), "bridge", b.ID, "destination", b.Destination, "direction", b.Direction)
		}
	}
	family("running", admin.Gauge, "1 while a bridge on this node works, and else 0.", func(b api.Bridge) uint64 {
		if b.State == api.BridgeRunning {
			return 1
		}
		return 0
	})
	family("forwarded_total", admin.Counter, "Messages that crossed a bridge.", func(b api.Bridge) uint64 { return b.Forwarded })
	family("dead_total", admin.Counter, "Messages that a bridge could not route.", func(b api.Bridge) uint64 { return b.Dead })
	family("looped_total", admin.Counter, "Messages kept from a place where they had been.", func(b api.Bridge) uint64 { return b.Looped })
	family("failures_total", admin.Counter, "Times that a bridge had to start again.", func(b api.Bridge) uint64 { return b.Failures })
}
