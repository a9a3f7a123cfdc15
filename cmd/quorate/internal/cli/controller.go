package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/wire/admin/api"
)

func ControllerCommand() *cobra.Command {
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
	o := new(operator)
	return o.commandWithStatus(cmd, func(ctx context.Context, _ []string) error {
		if _, err := callAnyNode(ctx, o, route, api.Empty{}); err != nil {
			return err
		}
		if err := o.refresh(ctx); err != nil {
			return err
		}
		state := o.status.Controller
		state.Paused = paused // the node that answers may not have heard yet
		return report(o, state, sentence)
	})
}
