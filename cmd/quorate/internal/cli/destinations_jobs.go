package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const (
	// jobNote is part of the help of purge, move and redrive.
	jobNote = "It counts the ready and scheduled messages, and takes those and no others. Ctrl-C stops it."
	// stuckInterval is how long a job must make no progress before the command says why.
	stuckInterval = 3 * time.Second
)

// job is a purge, a move or a redrive.
type job struct {
	subject
	action string
	// question is a format for a description of the messages, and done a format for their number.
	question, done string
	start          func(context.Context, api.Selection) (api.Affected, error)
}

// runJob counts the messages that o.selector matches, asks the user, and then runs the job on exactly those messages.
func (o *operator) runJob(ctx context.Context, j job) error {
	count, err := callWithin(ctx, 0, o, api.CountMessages, api.CountQuery{DestinationRef: j.DestinationRef, Action: j.action, Selector: o.selector})
	if err != nil {
		return err
	}
	which := output.Counted(int(count.Messages), "message") + " of the " + j.label
	if o.selector != "" {
		which += " where " + o.selector
	}
	if count.Skipped > 0 {
		which += fmt.Sprintf(", and leave %d with no origin to return to", count.Skipped)
	}
	held, err := o.describeContents(ctx, j.subject)
	if err == nil {
		err = o.confirm(ctx, held+" "+fmt.Sprintf(j.question, which))
	}
	if err != nil {
		return err
	}
	a, err := o.watchJob(ctx, api.JobRef{DestinationRef: j.DestinationRef, Job: count.Job}, func(ctx context.Context) (api.Affected, error) {
		return j.start(ctx, api.Selection{DestinationRef: j.DestinationRef, Selector: o.selector, Token: count.Token})
	})
	if err == nil {
		err = report(o, a, fmt.Sprintf(j.done, output.Counted(int(a.Messages), "message"))+remainder(a))
	}
	switch {
	case err != nil:
		return err
	case a.Cancelled:
		return fmt.Errorf("the %s was cancelled", j.action)
	case a.Returned > 0:
		return errors.New("a target was deleted before it had all its messages")
	case a.Skipped > 0 && a.Messages+a.Waiting == 0:
		return errors.New("no message has an origin to return to")
	}
	return nil
}

// remainder says what became of the messages that a job did not deliver.
func remainder(a api.Affected) (text string) {
	if a.Waiting > 0 {
		text += fmt.Sprintf(` Waiting for the target: %d (see "quorate queue transfers").`, a.Waiting)
	}
	if a.Returned > 0 {
		text += fmt.Sprintf(" Took back %d that had not arrived.", a.Returned)
	}
	if a.Skipped > 0 {
		text += fmt.Sprintf(" Left %d with no origin to return to.", a.Skipped)
	}
	return text
}

// watchJob returns a job's answer. If ctx ends first it cancels the job, and returns how far that got.
func (o *operator) watchJob(ctx context.Context, ref api.JobRef, run func(context.Context) (api.Affected, error)) (answer api.Affected, err error) {
	detached, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	done := make(chan struct{})
	go func() {
		defer close(done)
		answer, err = run(detached)
	}()
	tick := time.NewTicker(stuckInterval)
	defer tick.Stop()
	for last := (api.Affected{}); ; {
		select {
		case <-done:
			return answer, err
		case <-ctx.Done():
			cancelled, failed := call(detached, o, api.CancelJob, ref)
			if failed != nil {
				abandon() // a node cancels a job whose request has gone, if it can
			}
			if <-done; failed != nil {
				return answer, failed
			}
			// The job's own answer may be from just before the cancel.
			cancelled.Skipped = answer.Skipped
			return cancelled, nil
		case <-tick.C:
		}
		if now, failed := call(ctx, o, api.GetJob, ref); failed == nil && now.Waiting > 0 && now == last {
			fmt.Fprintf(o.cmd.ErrOrStderr(), "Arrived: %d. Waiting for the target: %d. It goes on once that takes them; Ctrl-C takes them back.\n", now.Messages, now.Waiting)
			tick.Stop()
		} else {
			last = now
		}
	}
}

func (k kind) purge() *cobra.Command {
	cmd := k.describe("purge NAME", "Delete a KIND's messages", jobNote, "SAMPLE", `SAMPLE --selector "JMSType = 'test'" --yes`)
	return k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, _ []string) error {
		return o.runJob(ctx, job{s, api.ActionPurge, "Delete for good %s?", "Purged %s.", func(ctx context.Context, chosen api.Selection) (api.Affected, error) {
			return callWithin(ctx, 0, o, api.Purge, chosen)
		}})
	}, withYesFlag, withSelectorFlag)
}

func (k kind) move() *cobra.Command {
	cmd := k.describe("move NAME TARGET", "Move a KIND's messages to a queue", "TARGET is a queue that exists. No message is lost or repeated.\n"+jobNote,
		"SAMPLE parked", `SAMPLE urgent --selector "JMSPriority > 6"`)
	return k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, args []string) error {
		to := strings.TrimPrefix(args[0], "queue:")
		shown := strings.ReplaceAll(to, "%", "%%")
		return o.runJob(ctx, job{s, api.ActionMove, "Move %s to the queue " + shown + "?", "Moved %s to " + shown + ".", func(ctx context.Context, chosen api.Selection) (api.Affected, error) {
			return callWithin(ctx, 0, o, api.Move, api.Transfer{Selection: chosen, To: "queue:" + to})
		}})
	}, withYesFlag, withSelectorFlag)
}

// newTransfersCommand lists the messages that wait in outboxes, which the API and the CLI call transfers.
func newTransfersCommand() *cobra.Command {
	return newPagedCommand(&cobra.Command{
		Use:     "transfers",
		Short:   "Count the moved, redriven and dead messages that wait for their target",
		Example: `  quorate queue transfers`,
	}, api.ListTransfers, "ORIGIN, TARGET, REASON, MESSAGES", func(t api.PendingTransfer) []string {
		return []string{strings.TrimSpace(t.Origin + " " + t.OriginSubscription), strings.TrimSpace(t.Target + " " + t.TargetSubscription), t.Reason, number(t.Messages)}
	})
}

func (k kind) cancel() *cobra.Command {
	cmd := k.describe("cancel NAME", "Take back what was moved or redriven from a KIND and still waits for its target",
		"The messages return to their old places, and their move or redrive stops.", "SAMPLE")
	return k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, _ []string) error {
		d, err := call(ctx, o, api.GetDestination, s.DestinationRef) // it may be an alias
		if err != nil {
			return err
		}
		page, err := listAll(ctx, o, api.ListTransfers, api.Paging{}, func(p api.Paging) api.Paging { return p })
		if err != nil {
			return err
		} else if len(page.Warnings) > 0 {
			return fmt.Errorf("nothing was done: %s", page.Warnings[0])
		}
		var jobs []string
		var total api.Affected
		var withoutJob int64
		for _, t := range page.Items {
			if t.OriginID == d.ID && t.Job == "" && (t.Reason == "moved" || t.Reason == "redriven") {
				withoutJob += t.Messages
			}
			if t.OriginID != d.ID || t.Job == "" || slices.Contains(jobs, t.Job) {
				continue
			}
			a, err := call(ctx, o, api.CancelJob, api.JobRef{DestinationRef: s.DestinationRef, Job: t.Job})
			if err != nil {
				return err
			}
			jobs = append(jobs, t.Job)
			total = api.Affected{Messages: total.Messages + a.Messages, Waiting: total.Waiting + a.Waiting, Returned: total.Returned + a.Returned, Cancelled: true}
		}
		if len(jobs) > 0 {
			err = report(o, total, fmt.Sprintf("Cancelled after %s had arrived.%s", output.Counted(int(total.Messages), "message"), remainder(total)))
		} else if withoutJob == 0 {
			err = report(o, total, "No move or redrive from it has messages waiting.")
		}
		if err == nil && withoutJob > 0 {
			err = fmt.Errorf("cannot take back %s that a release of data format 1 moved: make room in the target, or delete it", output.Counted(int(withoutJob), "message"))
		}
		return err
	})
}

func newRedriveCommand() *cobra.Command {
	var origin string
	cmd := newCommand(&cobra.Command{
		Use:   "redrive [QUEUE]",
		Short: "Send dead messages back to where they died",
		Long: "Send the dead messages in QUEUE, or in " + state.DeadMessageQueue + `, back to where they died.

One from a topic returns to its own subscription alone. One whose origin has gone stays.
` + jobNote,
		Example: `  quorate queue redrive --origin orders
  quorate queue redrive --selector "JMS_SUN_DMQ_UNDELIVERED_REASON = 'EXPIRED'"`,
	}, func(ctx context.Context, o *operator, args []string) error {
		if origin != "" {
			d, err := connect.ParseDestination([]string{origin})
			if err != nil {
				return err
			}
			from := fmt.Sprintf("%s = '%s'", state.OriginProperty, strings.ReplaceAll(d.String(), "'", "''"))
			if o.selector != "" {
				from += " AND (" + o.selector + ")"
			}
			o.selector = from
		}
		return o.runJob(ctx, job{deadQueue(args), api.ActionRedrive, "Redrive %s?", "Redrove %s.", func(ctx context.Context, chosen api.Selection) (api.Affected, error) {
			return callWithin(ctx, 0, o, api.Redrive, chosen)
		}})
	}, withYesFlag, withSelectorFlag)
	cmd.Flags().StringVar(&origin, "origin", "", "take only those that died in `DEST`")
	return cmd
}
