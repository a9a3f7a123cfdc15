package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const (
	// operationTimeout leaves time to say that the outcome is unknown.
	operationTimeout = requestTimeout - 2*time.Second
	maxOperationSize = 64 << 10
)

// Operator is what the routes that change a cluster ask of a *cluster.Node.
type Operator interface {
	Drain(ctx context.Context, node string) error
	Undrain(ctx context.Context, node string) error
	RemoveNode(ctx context.Context, node string) error
	CreatePartition(ctx context.Context, spec cluster.PartitionSpec) (uint32, error)
	TransferLeader(ctx context.Context, partition, node string) error
	GrowPool(ctx context.Context, size int) error
	CreateQueue(ctx context.Context, queue, partition string) error
	PauseController(ctx context.Context) error
	ResumeController(ctx context.Context) error
}

func (r routes) addOperations(mux *http.ServeMux) {
	o := r.Operator
	for route, handler := range map[string]http.HandlerFunc{
		api.DrainRoute: action(func(request *http.Request, _ api.Empty) error {
			return o.Drain(request.Context(), request.PathValue("node"))
		}),
		api.UndrainRoute: action(func(request *http.Request, _ api.Empty) error {
			return o.Undrain(request.Context(), request.PathValue("node"))
		}),
		api.RemoveNodeRoute: action(func(request *http.Request, _ api.Empty) error {
			return o.RemoveNode(request.Context(), request.PathValue("node"))
		}),
		api.CreatePartitionRoute: operation(func(request *http.Request, p api.NewPartition) (api.Created, error) {
			id, err := o.CreatePartition(request.Context(), cluster.PartitionSpec{Name: p.Name, Replicas: p.Replicas, Nodes: p.AllowedNodes})
			return api.Created{ID: id}, err
		}),
		api.TransferLeaderRoute: action(func(request *http.Request, leader api.Leader) error {
			return o.TransferLeader(request.Context(), request.PathValue("partition"), leader.Node)
		}),
		api.GrowPoolRoute: action(func(request *http.Request, pool api.Pool) error {
			return o.GrowPool(request.Context(), pool.Size)
		}),
		api.CreateQueueRoute: action(func(request *http.Request, q api.NewQueue) error {
			return o.CreateQueue(request.Context(), q.Name, q.Partition)
		}),
		api.PauseRoute:  action(func(request *http.Request, _ api.Empty) error { return o.PauseController(request.Context()) }),
		api.ResumeRoute: action(func(request *http.Request, _ api.Empty) error { return o.ResumeController(request.Context()) }),
	} {
		mux.HandleFunc(route, localOnly(handler))
	}
}

// action is an operation that has nothing to report.
func action[Body any](do func(*http.Request, Body) error) http.HandlerFunc {
	return operation(func(request *http.Request, body Body) (api.Empty, error) { return api.Empty{}, do(request, body) })
}

func operation[Body, Answer any](do func(*http.Request, Body) (Answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		var body Body
		if err := decodeBody(http.MaxBytesReader(w, request.Body, maxOperationSize), &body); err != nil {
			writeJSON(w, http.StatusBadRequest, api.Error{Error: "the request's body: " + err.Error()})
			return
		}
		ctx, cancel := context.WithTimeout(request.Context(), operationTimeout)
		defer cancel()
		answer, err := do(request.WithContext(ctx), body)
		refused, _ := errors.AsType[*cluster.RefusedError](err)
		switch {
		case err == nil:
			writeJSON(w, http.StatusOK, answer)
		case refused == nil:
			writeJSON(w, http.StatusServiceUnavailable, api.Error{Error: err.Error()})
		case refused.NotFound:
			writeJSON(w, http.StatusNotFound, api.Error{Error: refused.Reason})
		default:
			writeJSON(w, http.StatusConflict, api.Error{Error: refused.Reason})
		}
	}
}

// decodeBody refuses unknown fields: a misspelt one must not fall back to a default.
func decodeBody[Body any](r io.Reader, body *Body) error {
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(body); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("it holds more than one JSON object")
	}
	return nil
}
