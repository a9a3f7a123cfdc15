package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/wire/admin/api"
)

func BridgeCommand() *cobra.Command {
	return newGroupCommand("bridge", "Watch the bridges that push_to and pull_from make",
		newListCommand(&cobra.Command{
			Use:   "list",
			Short: "List the bridges of the whole cluster",
			Long:  "List the bridges, with the node that runs each. The counts start when that node takes it over.",
			Example: `  quorate queue set orders push_to=queue:orders@east
  quorate bridge list
  quorate bridge list --search retrying`,
		}, api.ListBridges, "DESTINATION, DIRECTION, ROUTES, STATE, NODE, FORWARDED, DEAD, LOOPED, LAST ERROR", func(b api.Bridge) []string {
			return []string{
				b.Destination, b.Direction, strings.Join(b.Routes, ","), b.State, b.Node,
				fmt.Sprint(b.Forwarded), fmt.Sprint(b.Dead), fmt.Sprint(b.Looped), b.LastError,
			}
		}))
}
