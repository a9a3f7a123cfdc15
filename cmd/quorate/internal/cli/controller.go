package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/wire/admin/api"
)

func newControllerCommand() *cobra.Command {
	return newGroupCommand("controller", "Pause and resume the moving of replicas",
		newControllerSwitch(api.PauseController, true, "The controller is paused.", &cobra.Command{
			Use:   "pause",
			Short: "Stop moving replicas",
			Long: `Stop moving replicas until resume, through restarts too.

No dead node's replicas are rebuilt meanwhile, and drains and removals wait. Elections go on.`,
			Example: `  quorate controller pause`,
		}),
		newControllerSwitch(api.ResumeController, false, "The controller is running.", &cobra.Command{
			Use:     "resume",
			Short:   "Move replicas again",
			Example: `  quorate controller resume`,
		}))
}

func newControllerSwitch(route api.Route[api.Empty, api.Empty], paused bool, sentence string, cmd *cobra.Command) *cobra.Command {
	return newCommand(cmd, func(ctx context.Context, o *operator, _ []string) error {
		if _, err := callAnyNode(ctx, o, route, api.Empty{}); err != nil {
			return err
		}
		if err := o.refresh(ctx); err != nil {
			return err
		}
		state := o.status.Controller
		state.Paused = paused // the node that answers may not have heard yet
		return report(o, state, sentence)
	}, withStatus)
}

func describeController(c api.Controller) string {
	switch {
	case c.Paused:
		return "The controller is paused."
	case c.Waiting != "":
		return "The controller is waiting: " + c.Waiting
	case !c.Settled:
		return "The controller is moving replicas."
	}
	return "Every replica is in its place."
}
