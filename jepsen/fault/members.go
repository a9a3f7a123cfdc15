package fault

import (
	"context"
	"net/http"
	"slices"
	"time"
)

func join(s *strike) func() {
	s.Text = s.adopt(s.cluster.Add()).Name
	return func() {}
}

// drain orders the victim out of use, and back when the fault ends.
func drain(s *strike) func() {
	path := nodePath(s.victim().Name)
	ctx, cancel := context.WithCancel(s.operating)
	hosts := s.order
	s.operators.Go(func() {
		s.Missed = !insist(ctx, hosts, http.MethodPost, path+"/drain")
		<-ctx.Done()
		insist(s.operating, hosts, http.MethodPost, path+"/undrain")
	})
	return cancel
}

// remove first adds a node to a cluster of three, so that the victim's replicas have somewhere to go.
func remove(s *strike) func() {
	h, hosts := s.victim(), s.order
	if len(hosts) <= 3 {
		s.Text += ", replaced by " + s.adopt(s.cluster.Add()).Name
	}
	h.MayExit = true
	s.operators.Go(func() { s.Missed = !insist(s.operating, hosts[1:], http.MethodDelete, nodePath(h.Name)) })
	return func() {}
}

// Undrain takes back a drain. One whose outcome was unknown can take effect after its fault has ended.
func (n *Nemesis) Undrain(ctx context.Context, node string) {
	insist(ctx, slices.Clone(n.hosts), http.MethodPost, nodePath(node)+"/undrain")
}

func nodePath(name string) string { return "/api/v1/nodes/" + name }

var operatorClient = &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// insist gives an order through one node after another, until the cluster takes or refuses it. It reports which.
func insist(ctx context.Context, hosts []*host, method, path string) bool {
	for i := 0; ctx.Err() == nil; i++ {
		request, err := http.NewRequestWithContext(ctx, method, "http://"+hosts[i%len(hosts)].Address+path, nil)
		if err != nil {
			return false
		}
		request.Header.Set("Content-Type", "application/json")
		if response, err := operatorClient.Do(request); err == nil {
			_ = response.Body.Close()
			if response.StatusCode < http.StatusInternalServerError {
				return response.StatusCode == http.StatusOK
			}
		}
		time.Sleep(50 * time.Millisecond)
	}
	return false
}

// Members counts the nodes that have not been ordered to leave.
func (n *Nemesis) Members() int {
	return len(slices.DeleteFunc(slices.Clone(n.hosts), func(h *host) bool { return h.MayExit }))
}
