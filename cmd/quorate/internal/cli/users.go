package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/auth"
)

const (
	passwordNote  = "The password is asked for on a terminal, and else is the first line of standard input."
	firstUserNote = `guest no longer works. To log in, OpenMQ's Java client 6.3 to 6.9 needs imqutil.jar beside imq.jar, or openmq_login = "digest" on the nodes.`
)

func newUserCommand() *cobra.Command {
	return newGroupCommand("user", "Manage users and their roles",
		newListCommand(&cobra.Command{Use: "list", Short: "List the users", Example: `  quorate user list`},
			api.ListUsers, "USER, ROLES, DIGEST", func(u api.User) []string { return []string{u.Name, strings.Join(u.Roles, ", "), yesOrNo(u.Digest)} }),
		newUserAddCommand(), newPasswdCommand(), newSetRolesCommand(),
		newActionCommand(&cobra.Command{Use: "remove USER", Short: "Remove a user and close its connections", Example: `  quorate user remove ana`},
			api.DeleteUser, byName, "Remove the user %s, and close its connections?", "The user %s is removed."),
		newWhoAmICommand(), newTokenCommand(), newHashCommand())
}

func addDigestFlag(cmd *cobra.Command, digest *bool) {
	cmd.Flags().BoolVar(digest, "digest", false, "also keep the key for OpenMQ's digest login, which is weaker")
}

func describeUser(u api.User) string {
	if len(u.Roles) == 0 {
		return fmt.Sprintf("The user %s has no role.", u.Name)
	}
	return fmt.Sprintf("The user %s has the roles: %s.", u.Name, strings.Join(u.Roles, ", "))
}

func newUserAddCommand() *cobra.Command {
	user := api.NewUser{}
	cmd := newCommand(&cobra.Command{
		Use:   "add NAME",
		Short: "Add a user",
		Long: `Add a user. ` + passwordNote + `

The first user needs the role admin, since guest stops working with it. The role monitor may
read statistics. Any other role has the rights that a destination's setting "roles" gives it.`,
		Example: `  quorate user add ana --roles admin
  quorate user add billing-app --roles billing --user ana < password.txt`,
	}, func(ctx context.Context, o *operator, args []string) (err error) {
		user.Name = args[0]
		if user.Password, err = input.NewPassword(o.cmd, user.Name); err != nil {
			return err
		}
		added, err := call(ctx, o, api.CreateUser, user)
		if err != nil {
			return err
		}
		if o.nodes[0].User == "" {
			fmt.Fprintln(o.cmd.ErrOrStderr(), firstUserNote)
		}
		return report(o, added, describeUser(added))
	})
	cmd.Flags().StringSliceVar(&user.Roles, "roles", nil, "its `ROLE,...`")
	completeFlag(cmd, "roles", auth.AdminRole, auth.MonitorRole)
	addDigestFlag(cmd, &user.Digest)
	return cmd
}

func newPasswdCommand() *cobra.Command {
	change := api.UserChange{}
	var digest bool
	cmd := newCommand(&cobra.Command{
		Use:     "passwd USER",
		Short:   "Give a user a new password",
		Long:    "Give a user a new password. A key for digest logins is renewed too, unless --digest=false.\n" + passwordNote,
		Example: `  quorate user passwd ana`,
	}, func(ctx context.Context, o *operator, args []string) (err error) {
		if change.Name = args[0]; o.cmd.Flags().Changed("digest") {
			change.Digest = &digest
		}
		if change.Password, err = input.NewPassword(o.cmd, change.Name); err != nil {
			return err
		}
		return callAndReport(ctx, o, api.ChangeUser, change, func(user api.User) string { return fmt.Sprintf("The user %s has a new password.", user.Name) })
	})
	addDigestFlag(cmd, &digest)
	return cmd
}

func newSetRolesCommand() *cobra.Command {
	return newCommand(&cobra.Command{
		Use:     "set-roles USER [ROLE...]",
		Short:   "Replace a user's roles",
		Long:    "Replace a user's roles. That takes effect on its open connections too.",
		Example: `  quorate user set-roles ana monitor billing`,
	}, func(ctx context.Context, o *operator, args []string) error {
		roles, _ := input.Words(strings.Join(args[1:], ","))
		return callAndReport(ctx, o, api.ChangeUser, api.UserChange{NameRef: byName(args[0]), Roles: append([]string{}, roles...)}, describeUser)
	})
}

func newWhoAmICommand() *cobra.Command {
	return newCommand(&cobra.Command{Use: "whoami", Short: "Try a login, and show its roles", Example: `  quorate user whoami --user ana`},
		func(ctx context.Context, o *operator, _ []string) error {
			return callAndReport(ctx, o, api.WhoAmI, api.Empty{}, func(caller api.Caller) string { return describeUser(api.User{Name: caller.User, Roles: caller.Roles}) })
		})
}

func newTokenCommand() *cobra.Command {
	return newCommand(&cobra.Command{
		Use: "token", Short: "Log in, and print a token for the HTTP API",
		Example: `  curl -H "Authorization: Bearer $(quorate user token --user ana)" localhost:7676/api/v1/overview`,
	}, func(ctx context.Context, o *operator, _ []string) error {
		given := api.Credentials{User: o.nodes[0].User, Password: o.nodes[0].Password}
		if given.User == "" {
			given = api.Credentials{User: connect.Guest, Password: connect.Guest}
		}
		return callAndReport(ctx, o, api.Login, given, func(token api.Token) string { return token.Token })
	})
}

func newHashCommand() *cobra.Command {
	var digest bool
	cmd := &cobra.Command{
		Use:     "hash NAME",
		Short:   "Print a password's hash, for a configuration file",
		Long:    "Print the password_hash for a [[user]] of a configuration file. It needs no cluster.\n" + passwordNote,
		Example: `  quorate user hash ana`,
		Args:    command.ArgumentsOfUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			password, err := input.NewPassword(cmd, args[0])
			if err != nil {
				return err
			}
			hash, err := auth.HashPassword(args[0], password, digest)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), hash)
			}
			return err
		},
	}
	addDigestFlag(cmd, &digest)
	return cmd
}
