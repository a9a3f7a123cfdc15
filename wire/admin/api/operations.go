package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// The routes that change a cluster, as patterns of net/http. A node is a name
// or an ID, and a partition a name, a number or "metadata".
//
// Each answers 200 once the decision is committed; Status shows the work that
// follows. A status from 400 to 499 means that nothing was done, and 503 that
// the outcome is unknown. All are safe to repeat.
const (
	DrainRoute           = "POST /api/v1/nodes/{node}/drain"
	UndrainRoute         = "POST /api/v1/nodes/{node}/undrain"
	RemoveNodeRoute      = "DELETE /api/v1/nodes/{node}"
	CreatePartitionRoute = "POST /api/v1/partitions"
	TransferLeaderRoute  = "PUT /api/v1/partitions/{partition}/leader"
	GrowPoolRoute        = "PUT /api/v1/pool"
	CreateQueueRoute     = "POST /api/v1/queues"
	PauseRoute           = "POST /api/v1/controller/pause"
	ResumeRoute          = "POST /api/v1/controller/resume"
)

// NewPartition is the body of CreatePartitionRoute, which answers with Created.
type NewPartition struct {
	Name string `json:"name"`
	// Replicas is zero for as many as the pool's partitions have.
	Replicas int `json:"replicas,omitempty"`
	// AllowedNodes names the nodes that may hold it. None means any.
	AllowedNodes []string `json:"allowed_nodes,omitempty"`
}

// Created identifies a new partition.
type Created struct {
	ID uint32 `json:"id"`
}

// Leader is the body of TransferLeaderRoute.
type Leader struct {
	Node string `json:"node"`
}

// Pool is the body of GrowPoolRoute.
type Pool struct {
	// Size is the new number of partitions without a name.
	Size int `json:"size"`
}

// NewQueue is the body of CreateQueueRoute.
type NewQueue struct {
	Name      string `json:"name"`
	Partition string `json:"partition"`
}

// Empty is the body of the other requests and answers. A request may leave it out.
type Empty struct{}

// RefusedError is an answer that says that nothing was done.
type RefusedError struct {
	Code   int
	Reason string
}

func (e *RefusedError) Error() string { return e.Reason }

// Call sends body to one of the routes above, on the node whose client port is
// at HOST:PORT. subject fills the route's wildcard, if it has one. After any
// error but a *RefusedError the request may yet take effect.
func Call[Answer, Body any](ctx context.Context, address, route, subject string, body Body) (answer Answer, _ error) {
	method, path, _ := strings.Cut(route, " ")
	if before, rest, found := strings.Cut(path, "{"); found {
		_, after, _ := strings.Cut(rest, "}")
		// A subject of dots would otherwise be taken for a step in the path.
		path = before + strings.ReplaceAll(url.PathEscape(subject), ".", "%2E") + after
	}
	data, err := json.Marshal(body)
	if err != nil {
		return answer, err
	}
	origin := url.URL{Scheme: "http", Host: address}
	request, err := http.NewRequestWithContext(ctx, method, origin.String()+path, bytes.NewReader(data))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", "application/json")
	code, data, err := exchange(request)
	if err != nil {
		return answer, err
	}
	var failure Error
	switch {
	case code == http.StatusOK && json.Unmarshal(data, &answer) == nil:
		return answer, nil
	case json.Unmarshal(data, &failure) != nil || failure.Error == "":
		return answer, fmt.Errorf("not a Quorate node that knows this request: it answered HTTP %d", code)
	case code < http.StatusInternalServerError:
		return answer, &RefusedError{code, failure.Error}
	}
	return answer, errors.New(failure.Error)
}
