package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/quoratemq/quorate/cluster/jobs"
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
