package server

import "testing"

func TestSocketsFitTheFreeDescriptors(t *testing.T) {
	for _, c := range []struct {
		free, maxConnections int
		adminPort            bool
		clients, total       int
	}{
		{60_000, 10_000, false, 10_000, 11_000},
		{60_000, 10_000, true, 10_000, 12_000},
		{600, 10_000, false, 450, 600},
		{600, 10_000, true, 450, 600},
		{600, 0, false, 450, 600},
		{-5, 10_000, false, 1, 1 + minSpare},
	} {
		p := planSockets(c.free, c.maxConnections, c.adminPort)
		total := p.clientPort.Total
		if c.adminPort {
			total += p.adminPort.Total
		}
		if p.clients != c.clients || total != c.total || p.clientPort.Clients >= p.clientPort.Total {
			t.Errorf("%+v gives %+v", c, p)
		}
	}
}
