package admin

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/fnv"
	"net/http"
	"strconv"

	"github.com/quoratemq/quorate/cluster/jobs"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// jobLimits allow for a large token, which grows with the messages that were in process when it was made.
var jobLimits = limits{body: 8 << 20, time: lengthy.time}

var actions = map[string]partition.Action{api.ActionPurge: partition.Purge, api.ActionMove: partition.Move, api.ActionRedrive: partition.Redrive}

// jobRoutes serves purges, moves and redrives.
type jobRoutes struct{ *Cluster }

func (s *jobRoutes) endpoints() []Endpoint {
	start := func(action partition.Action) func(*Call, api.Selection) (api.Affected, error) {
		return func(c *Call, chosen api.Selection) (api.Affected, error) {
			return s.run(c, chosen, partition.JobStep{Action: action})
		}
	}
	return []Endpoint{
		implementWithin(lengthy, api.CountMessages, s.countMessages),
		implementWithin(jobLimits, api.Purge, start(partition.Purge)),
		implementWithin(jobLimits, api.Redrive, start(partition.Redrive)),
		implementWithin(jobLimits, api.Move, s.move),
		Implement(api.GetJob, func(c *Call, r api.JobRef) (api.Affected, error) { return s.job(c, r, s.Jobs.Job) }),
		Implement(api.CancelJob, func(c *Call, r api.JobRef) (api.Affected, error) { return s.job(c, r, s.Jobs.CancelJob) }),
		Implement(api.ListTransfers, s.listTransfers),
	}
}

func jobID(id state.JobID) string {
	if id == 0 {
		return ""
	}
	return strconv.FormatUint(uint64(id), 16)
}

// resolve checks a request's destination and selector, and puts them in step.
func (s *jobRoutes) resolve(ctx context.Context, step *partition.JobStep, r api.DestinationRef, selector string) error {
	if int64(len(selector)) >= usual.body {
		return refuse(http.StatusRequestEntityTooLarge, "the selector reaches the limit of %d KiB", usual.body>>10)
	}
	t, err := s.findHolder(ctx, r)
	step.Address, step.Selector = t.Address, selector
	return cmp.Or(err, checkSelector(selector))
}

func (s *jobRoutes) countMessages(c *Call, q api.CountQuery) (answer api.Counted, _ error) {
	if err := oneOf("action", q.Action, api.ActionPurge, api.ActionMove, api.ActionRedrive); err != nil {
		return answer, err
	}
	err := s.whileReady(c, func(ctx context.Context) error {
		step := partition.JobStep{Action: actions[q.Action]}
		if err := s.resolve(ctx, &step, q.DestinationRef, q.Selector); err != nil {
			return err
		}
		counted, err := s.Jobs.Count(ctx, step)
		answer = api.Counted{
			Messages: int64(counted.Messages), Skipped: int64(counted.Skipped),
			Job: jobID(counted.Job), Token: countToken(s.purposeOf(step), counted.Plan),
		}
		return err
	})
	return answer, err
}

func (s *jobRoutes) move(c *Call, transfer api.Transfer) (api.Affected, error) {
	c.Note("to", transfer.To)
	// The target must exist, so that a misspelt one cannot hide the messages.
	to, err := s.find(c, api.DestinationRef{Destination: transfer.To})
	if err != nil {
		return api.Affected{}, err
	}
	return s.run(c, transfer.Selection, partition.JobStep{Action: partition.Move, Target: to.Destination})
}

func (s *jobRoutes) run(c *Call, chosen api.Selection, step partition.JobStep) (api.Affected, error) {
	c.Note("selector", chosen.Selector)
	var report jobs.JobReport
	err := s.whileReady(c, func(ctx context.Context) (err error) {
		if err = s.resolve(ctx, &step, chosen.DestinationRef, chosen.Selector); err != nil {
			return err
		}
		if chosen.Token == "" {
			report, err = s.Jobs.RunJobOnce(ctx, step)
			return err
		}
		plan, ok := parseCountToken(chosen.Token, s.purposeOf(step))
		if !ok {
			return invalid(errors.New("token: it is not from a count of this destination, action and selector"))
		}
		report, err = s.Jobs.Run(ctx, step, plan)
		return err
	})
	return reportJob(c, report), err
}

func (s *jobRoutes) job(c *Call, r api.JobRef, ask func(context.Context, state.Address, state.JobID) (jobs.JobReport, error)) (api.Affected, error) {
	id, err := strconv.ParseUint(r.Job, 16, 64)
	if err != nil || id == 0 {
		return api.Affected{}, invalid(fmt.Errorf("job: %.80q is not the ID of one", r.Job))
	}
	t, err := s.findHolder(c, r.DestinationRef)
	if err != nil {
		return api.Affected{}, err
	}
	report, err := ask(c, t.Address, state.JobID(id))
	return reportJob(c, report), err
}

// reportJob also adds the report to the request's line in the log.
func reportJob(c *Call, r jobs.JobReport) api.Affected {
	a := api.Affected{
		Messages: int64(r.Count - r.Waiting), Waiting: int64(r.Waiting), Returned: int64(r.Returned), Skipped: int64(r.Skipped), Cancelled: r.Cancelled,
	}
	if c.Note("messages", strconv.FormatInt(a.Messages, 10)); a.Waiting > 0 {
		a.Job = jobID(r.Job)
		c.Note("waiting", strconv.Itoa(r.Waiting))
	}
	if a.Skipped > 0 {
		c.Note("skipped", strconv.Itoa(r.Skipped))
	}
	if a.Returned > 0 {
		c.Note("returned", strconv.Itoa(r.Returned))
	}
	if a.Cancelled {
		c.Note("cancelled", "true")
	}
	return a
}

// A count returns a token, with which a job takes exactly the messages that were counted. The token holds the
// job's plan, after a hash of the request. The hash only catches mistakes: an admin may take messages without a token.

// purposeOf returns the hash of what a count is for.
func (s *jobRoutes) purposeOf(step partition.JobStep) uint64 {
	hash := fnv.New64a()
	fmt.Fprintf(hash, "%q %d %q %q %q", s.Node.ClusterID(), step.Action, step.Address.Destination, step.Address.Subscription, step.Selector)
	return hash.Sum64()
}

func countToken(purpose uint64, plan jobs.Plan) string {
	return base64.RawURLEncoding.EncodeToString(codec.Append(nil, tokenFields(&purpose, &plan)...))
}

func parseCountToken(token string, purpose uint64) (plan jobs.Plan, ok bool) {
	data, err := base64.RawURLEncoding.DecodeString(token)
	var given uint64
	r := codec.NewReader(data)
	r.Fields(tokenFields(&given, &plan)...)
	return plan, err == nil && r.Finish() == nil && given == purpose && plan.Job != 0
}

func tokenFields(purpose *uint64, plan *jobs.Plan) []any {
	address := func(a *state.Address, f *codec.Coder) {
		f.Fields(codec.Byte(&a.Destination.Kind), &a.Destination.Name, &a.Subscription)
	}
	return []any{codec.Word(purpose), codec.Word(&plan.Job), codec.List(&plan.Parts, codePlanPart), codec.List(&plan.Gone, address)}
}

func codePlanPart(part *jobs.PlanPart, f *codec.Coder) {
	var last uint64 // each range is coded as distances, which are shorter than positions
	f.Fields(&part.Partition, &part.Incarnation, codec.Uint(&part.Queue), codec.List(&part.Bodies, func(g *state.Range, f *codec.Coder) {
		gap, length := g.First-last, g.Last-g.First
		if f.Fields(&gap, &length); f.Reading() {
			g.First, g.Last = last+gap, last+gap+length
		}
		last = g.Last
	}))
}
