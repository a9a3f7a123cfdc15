// Package listen is `quorate listen`, which runs a command or posts to a URL for
// each message. The flags and the file make a plan, and a host keeps a container
// of package wire/client/listener in line with it.
//
// Invariants:
//
//   - Nothing of a message becomes part of a command line, a URL or the name of an HTTP header.
//   - A plan is checked whole before any of it is applied, so a bad reload changes nothing.
package listen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/cmd/quorate/internal/tomlfile"
	"github.com/quoratemq/quorate/wire/client/listener"
)

type commandLine struct {
	address connect.Flags
	file    string
	// settings has the flags that describe the listener on DEST, named after its keys.
	settings, connection *pflag.FlagSet
}

// Command returns `quorate listen`.
func Command() *cobra.Command {
	o := commandLine{
		settings:   pflag.NewFlagSet("", pflag.ContinueOnError),
		connection: pflag.NewFlagSet("", pflag.ContinueOnError),
	}
	cmd := &cobra.Command{
		Use:   "listen [DEST]",
		Short: "Run a command, or post to a URL, for each message",
		Long: `Run a command, or post to a URL, for each message until SIGTERM or Ctrl-C.
DEST is NAME, queue:NAME, topic:NAME or a jms:/ endpoint URL. Without DEST, run the
listeners in --config, which is read again on SIGHUP.

Exit code 0, or a 2xx status, acknowledges the message; anything else has it delivered
again. The output is sent as the reply, or printed if there is nowhere to reply to.
A command gets the body on standard input and the rest in JMS_* variables.

Running handlers finish before the process ends. A second signal kills them.`,
		Example: `  quorate listen orders --exec './ship.py' --workers 4
  quorate listen prices --exec 'tr a-z A-Z' --transactions local
  quorate listen topic:events --post http://localhost:8080/hook --set recovery_retries=10
  quorate listen --config listeners.toml`,
		RunE: o.run,
	}
	s := o.settings
	s.SortFlags = false
	s.String("exec", "", "run `CMD` with /bin/sh for each message")
	s.String("post", "", "post each message to `URL`")
	s.StringArray("header", nil, "add the header `NAME:VALUE` to each post (repeatable)")
	s.String("max-output", "", "fail a handler whose output exceeds `SIZE` (default: 16MiB)")
	s.String("handler-timeout", "", "fail a handler after this `DURATION` (default: never; 1m for --post)")
	s.String("workers", "", "handle `N` messages at once (default: 1)")
	s.String("max-workers", "", "grow to `N` workers under load")
	s.String("selector", "", "take only messages that match this JMS `SELECTOR`")
	s.String("reply-to", "", "reply to `DEST` if a message names no other")
	s.String("transactions", "", "`MODE` local commits a message and its reply together (default: none)")
	s.String("subscription", "", "`NAME` of a --durable or --shared subscription")
	s.Bool("durable", false, "keep the subscription while nobody listens")
	s.Bool("shared", false, "divide the subscription among workers and processes")
	s.String("client-id", "", "client `ID`, which a durable subscription needs unless it is shared")
	s.String("factory", "", "connect as [factory.`NAME`] in --config says")
	s.StringArray("set", nil, "any other setting, as `KEY=VALUE` (repeatable)")
	o.address.Register(o.connection)

	flags := cmd.Flags()
	flags.SortFlags = false
	flags.AddFlagSet(s)
	flags.StringVar(&o.file, "config", "", "TOML `FILE` of connection factories and listeners")
	flags.AddFlagSet(o.connection)
	return cmd
}

func changedFlags(set *pflag.FlagSet) (changed []*pflag.Flag) {
	set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			changed = append(changed, flag)
		}
	})
	return changed
}

// specFromFlags returns the listener on DEST, or nil if the file is to give them.
func (o *commandLine) specFromFlags(args []string) (*listenerSpec, error) {
	changed := changedFlags(o.settings)
	switch {
	case len(args) > 1:
		return nil, fmt.Errorf("unexpected argument %q; put a command with spaces in quotes", args[1])
	case len(args) == 0 && (o.file == "" || len(changed) > 0):
		return nil, errors.New("DEST is missing: give NAME, queue:NAME or topic:NAME, or --config alone")
	case len(args) == 0:
		return nil, nil
	}
	spec, err := newSpec(args[0])
	if err != nil {
		return nil, err
	}
	for _, flag := range changed {
		texts := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(pflag.SliceValue); ok {
			texts = repeated.GetSlice()
		}
		for _, text := range texts {
			key := strings.ReplaceAll(flag.Name, "-", "_")
			if key == "set" {
				var found bool
				if key, text, found = strings.Cut(text, "="); !found {
					return nil, fmt.Errorf("--set %q is not KEY=VALUE", key)
				}
			}
			if err := spec.set(key, text); err != nil {
				return nil, fmt.Errorf("--%s: %w", flag.Name, err)
			}
		}
	}
	return spec, spec.complete()
}

// load reads the file. The command line overrides it.
func (o *commandLine) load(only *listenerSpec) (*listenPlan, error) {
	plan := newPlan()
	if o.file != "" {
		if err := tomlfile.Read(o.file, plan.read); err != nil {
			return nil, err
		}
	}
	if only != nil {
		plan.listeners = []*listenerSpec{only}
	}
	if len(plan.listeners) == 0 {
		return nil, fmt.Errorf("%s has no [[listener]], and no DEST is given", o.file)
	}
	given := changedFlags(o.connection)
	usesDefault := func(spec *listenerSpec) bool { return spec.config.Factory == listener.DefaultFactory }
	if len(given) > 0 && !slices.ContainsFunc(plan.listeners, usesDefault) {
		return nil, command.UsageErrorf("--%s applies to the default factory, which no listener uses", given[0].Name)
	}
	if _, inFile := plan.factories[listener.DefaultFactory]; len(given) > 0 || !inFile {
		list, options, err := o.address.Options()
		if err != nil {
			return nil, err
		}
		plan.factories[listener.DefaultFactory] = factorySpec{addressList: list, options: options}
	}
	return plan, plan.check()
}

func (o *commandLine) run(cmd *cobra.Command, args []string) error {
	only, err := o.specFromFlags(args)
	if err != nil {
		return command.UsageErrorf("%w", err)
	}
	plan, err := o.load(only)
	if err != nil {
		return err
	}
	// If standard output is closed, the handlers must fail; the process must not be killed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stops, reloads := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	if o.file != "" {
		signal.Notify(reloads, syscall.SIGHUP)
	} else if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(stops, syscall.SIGHUP) // its terminal has gone
	}
	if cmd.Context().Err() != nil {
		return nil // the signal came before there was anything to finish
	}

	logger := hclog.New(&hclog.LoggerOptions{Output: cmd.ErrOrStderr()})
	host, err := newHost(plan, logger, cmd.OutOrStdout(), cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	// The first signal ends serving, and the second ends graceful, which kills the running handlers.
	graceful, killHandlers := context.WithCancel(context.Background())
	defer killHandlers()
	serving, stopServing := context.WithCancel(graceful)
	defer stopServing()
	var reloading sync.WaitGroup
	reloading.Go(func() {
		host.reloadOn(serving, graceful, reloads, func() (*listenPlan, error) { return o.load(only) })
	})

	select {
	case <-stops:
		logger.Info("shutting down; running handlers finish first")
	case err = <-host.gaveUp:
	}
	stopServing()
	go func() {
		select {
		case <-stops:
			killHandlers()
		case <-graceful.Done():
		}
	}()
	err = cmp.Or(host.shutDown(graceful), err)
	reloading.Wait()
	return err
}
