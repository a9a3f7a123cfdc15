package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/wire/admin/api"
)

func newConnectionCommand() *cobra.Command {
	return newGroupCommand("connection", "List and close clients' connections",
		newListCommand(&cobra.Command{
			Use: "list", Short: "List the connections of every node",
			Example: "  quorate connection list\n  quorate connection list --search billing",
		}, api.ListConnections, "CONNECTION, NODE, USER, CLIENT ID, PROTOCOL, ADDRESS, SINCE, PRODUCERS, CONSUMERS, IN PROCESS, PAUSED, SLOWED BECAUSE", func(c api.Connection) []string {
			if c.TLS {
				c.Protocol += "+tls"
			}
			return []string{
				c.ID, c.Node, c.User, c.ClientID, c.Protocol, c.Address, localTime(c.Since),
				number(c.Producers), number(c.Consumers), number(c.InProcess), yesOrNo(c.Paused), c.SlowedReason,
			}
		}),
		newActionCommand(&cobra.Command{
			Use: "close CONNECTION", Short: "Close a connection",
			Long:    "Close a connection. Its messages return to their queues, its open transactions roll back,\nand its client may reconnect.",
			Example: "  quorate connection close 3f6c1a0e9b2d4c57",
		}, api.CloseConnection, byID, "Close the connection %s?", "The connection %s is closed."))
}

func newTransactionCommand() *cobra.Command {
	const warning = "Its transaction manager is not told, so do this only when that has gone for good, and end\nthe transaction's other branches the same way."
	return newGroupCommand("tx", "List transactions, and end prepared XA ones",
		newListCommand(&cobra.Command{
			Use: "list", Short: "List the transactions that hold work, oldest first",
			Example: "  quorate tx list\n  quorate tx list --search prepared",
		}, api.ListTransactions, "TRANSACTION, STATE, SINCE, SENDS, ACKS, USER, WHERE, XID", func(tx api.Transaction) []string {
			if tx.Stuck {
				tx.State += ", stuck"
			}
			where := cmp.Or(tx.Node, "partition "+strings.Trim(fmt.Sprint(tx.Partitions), "[]"))
			return []string{tx.ID, tx.State, localTime(tx.Since), number(tx.Sends), number(tx.Acknowledgements), tx.User, where, tx.XID}
		}),
		newActionCommand(&cobra.Command{
			Use: "commit TRANSACTION", Short: "Commit a prepared XA transaction", Long: "Commit a prepared XA transaction.\n\n" + warning,
			Example: "  quorate tx commit xa-5d41402abc4b2a76b971",
		}, api.CommitTransaction, byID, "Its transaction manager will not know. Commit %s?", "The transaction %s is committed."),
		newActionCommand(&cobra.Command{
			Use: "rollback TRANSACTION", Short: "Roll an XA transaction back", Long: "Roll back an XA transaction that has ended or is prepared.\n\n" + warning,
			Example: "  quorate tx rollback xa-5d41402abc4b2a76b971",
		}, api.RollBackTransaction, byID, "Its transaction manager will not know. Roll %s back?", "The transaction %s is rolled back."),
		newGroupCommand("force", "End a branch of a bridge that can never finish",
			newForceCommand("commit", "Commit", "committed"), newForceCommand("rollback", "Roll back", "rolled back")))
}

func newForceCommand(outcome, verb, done string) *cobra.Command {
	return newActionCommand(&cobra.Command{
		Use: outcome + " TRANSACTION", Short: verb + " a bridge's branch",
		Long: verb + " a branch of a bridge that has been removed, or is another cluster's.\n\n" +
			"If the branch in the bridge's own cluster is prepared, commit the providers' branches and then that one.\nOtherwise roll them all back.",
		Example: "  quorate tx force " + outcome + " xa-5d41402abc4b2a76b971",
	}, api.ForceTransaction, func(id string) api.ForcedOutcome { return api.ForcedOutcome{IDRef: byID(id), Outcome: outcome} },
		"If its other branches end differently, messages are lost or doubled. "+verb+" %s?", "The transaction %s is "+done+".")
}
