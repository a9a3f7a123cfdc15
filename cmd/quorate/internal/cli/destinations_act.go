package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// act makes a command that sends one request, after a question if there is one. Both texts are formats for the subject's label.
func (k kind) act(cmd *cobra.Command, route api.Route[api.DestinationRef, api.Empty], question, done string) *cobra.Command {
	var options []option
	if question != "" {
		options = append(options, withYesFlag)
	}
	return k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, _ []string) error {
		if question != "" {
			if err := o.confirm(ctx, fmt.Sprintf(question, s.label)); err != nil {
				return err
			}
		}
		return callAndReport(ctx, o, route, s.DestinationRef, func(api.Empty) string { return fmt.Sprintf(done, s.label) })
	}, options...)
}

func (k kind) suspend() *cobra.Command {
	return k.act(k.describe("suspend NAME", "Stop a KIND's deliveries; sends are still accepted", "", "SAMPLE"), api.Suspend, "", "The %s is suspended.")
}

func (k kind) resume() *cobra.Command {
	return k.act(k.describe("resume NAME", "Start a KIND's deliveries again", "", "SAMPLE"), api.Resume, "", "The %s delivers again.")
}

func (k kind) resetCounters() *cobra.Command {
	return k.act(k.describe("reset-counters NAME", "Set a KIND's totals to zero", "", "SAMPLE"), api.ResetCounters,
		"Set the totals of the %s to zero?", "The totals of the %s are reset.")
}

func (k kind) resetHistory() *cobra.Command {
	return k.act(k.describe("reset-history NAME", "Forget a KIND's hourly counts", "", "SAMPLE"), api.ResetHistory,
		"Forget the history of the %s?", "The history of the %s is forgotten.")
}

func (k kind) setOwner() *cobra.Command {
	cmd := k.describe("set-owner NAME USER", "Give a durable KIND to a user, with its messages",
		"It must have no consumer. A client ID that began with ${u} gets the new user's name.", "SAMPLE billing")
	return k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, args []string) error {
		return callAndReport(ctx, o, api.SetOwner, api.NewOwner{DestinationRef: s.DestinationRef, Owner: args[0]}, func(d api.Destination) string {
			return fmt.Sprintf("The %s belongs to %s, under the client ID %q.", s.label, args[0], d.ClientID)
		})
	})
}

func (k kind) delete() *cobra.Command {
	long := "Its settings go too, and its consumers' connections are closed. A name with * or > deletes\nthat policy, and no KIND."
	if k == api.KindSubscription {
		long = "It must have no consumer."
	}
	cmd := k.describe("delete NAME", "Delete a KIND with its messages", long, "SAMPLE", "SAMPLE --yes")
	return k.newCommand(cmd, func(ctx context.Context, o *operator, s subject, _ []string) error {
		question, done := "Delete the policy for %s?", "The policy for %s is deleted."
		if k == api.KindSubscription || !strings.ContainsAny(s.Destination, "*>") {
			held, err := o.describeContents(ctx, s)
			if err != nil {
				return err
			}
			question, done = held+" Delete the %s for good?", "The %s is deleted."
		}
		if err := o.confirm(ctx, fmt.Sprintf(question, s.label)); err != nil {
			return err
		}
		answer, err := callWithin(ctx, 0, o, api.DeleteDestination, s.DestinationRef)
		if err != nil {
			return err
		}
		return report(o, answer, fmt.Sprintf(done, s.label))
	}, withYesFlag)
}

// describeContents says what a destination holds, as the start of a question. With --yes nothing is asked, and it returns "".
func (o *operator) describeContents(ctx context.Context, s subject) (string, error) {
	if o.yes {
		return "", nil
	}
	d, err := call(ctx, o, api.GetDestination, s.DestinationRef)
	if d.Counts == nil {
		return "What it holds is unknown.", err
	}
	held := fmt.Sprintf("It holds %s and has %s.", output.Counted(int(d.Depth), "message"), output.Counted(int(d.Counts.Consumers), "consumer"))
	if d.Incoming > 0 {
		held += fmt.Sprintf(" Waiting to enter it, and not deleted with it: %d.", d.Incoming)
	}
	return held, err
}
