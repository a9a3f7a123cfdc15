package admin

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
)

const maxConfigSize = 16 << 20

// configRoutes shows and applies the part of a configuration that the whole cluster shares.
type configRoutes struct {
	*Cluster
	accounts *userRoutes
	log      hclog.Logger
}

func (s *configRoutes) endpoints() []Endpoint {
	return []Endpoint{
		Implement(api.GetConfig, s.config),
		implementWithin(limits{body: maxConfigSize, time: lengthy.time}, api.ApplyConfig, s.apply),
	}
}

func (s *configRoutes) config(c *Call, _ api.Empty) (api.Config, error) {
	catalog := s.Node.Catalog()
	return api.Config{
		AutoCreate: new(catalog.AutoCreate()),
		Partitions: s.namedPartitions(c),
		Entries:    convert(entriesOf(catalog), entryDocument),
		Providers:  convert(catalog.Providers(), providerDocument),
		Variables:  convert(catalog.Variables(), variableDocument),
		Users:      convert(catalog.Users(), func(u meta.User) api.NewUser { return api.NewUser{Name: u.Name, Roles: u.Roles} }),
	}, nil
}

// entriesOf returns the policies, and the destinations on which something is set.
func entriesOf(catalog *meta.Catalog) []settings.Entry {
	entries := slices.Clone(catalog.Policies())
	for d := range catalog.ChangedSince(0) {
		if values := d.Values(); !values.Empty() {
			entries = append(entries, settings.Entry{Destination: d.Name, Values: values})
		}
	}
	return entries
}

func (s *configRoutes) namedPartitions(ctx context.Context) (named []api.NewPartition) {
	for _, p := range s.Inspector.BriefStatus(ctx).Partitions {
		if p.Name != "" && !p.InMemory {
			named = append(named, api.NewPartition{Name: p.Name, Replicas: p.Wanted, AllowedNodes: p.Allowed, Directory: p.Directory})
		}
	}
	return named
}

func (s *configRoutes) apply(c *Call, a api.Application) (api.Applied, error) {
	if a.DryRun {
		c.Note("dry_run", "true")
	}
	if a.Prune && !declares(a.Config) {
		return api.Applied{}, refuse(http.StatusBadRequest, "the configuration is empty, as after a failed export, and pruning would remove everything")
	}
	refresh, cancel := context.WithTimeout(c, usual.time)
	defer cancel()
	catalog, err := s.Node.Refresh(refresh)
	if err != nil {
		return api.Applied{}, err
	}
	p, err := s.makePlan(c, catalog, a.Config, a.Prune)
	if err != nil {
		return api.Applied{}, err
	}
	if len(p.users)+len(catalog.Users()) > 0 && !hasAdmin(p.users) {
		return api.Applied{}, errNoAdmin
	}
	if !a.DryRun {
		for i := range p.steps {
			if step := &p.steps[i]; step.do != nil {
				if err := s.runStep(c, step, meta.Always, c.Caller.Name); err != nil {
					return api.Applied{}, err
				}
			}
		}
		err = s.Editor.Declare(c, p.declared())
	}
	return api.Applied{Changes: convert(p.steps, func(s step) api.Change { return s.Change })}, err
}

// runStep makes a step's change and logs it. It records a refusal in step.Error, and fails only if the outcome is unknown.
func (s *configRoutes) runStep(ctx context.Context, step *step, mode meta.Mode, user string) error {
	ctx, cancel := context.WithTimeout(ctx, usual.time)
	defer cancel()
	log := s.log.With("user", logText(user), "action", step.Action, "subject", logText(step.Subject))
	switch err := step.do(ctx, mode); {
	case err == nil:
		log.Info("configured", "details", logText(strings.Join(step.Details, "; ")))
	case statusOf(err) < http.StatusInternalServerError:
		step.Error = err.Error()
		log.Error("a change of the configuration was refused", "reason", logText(step.Error))
	default:
		return err
	}
	return nil
}

func declares(c api.Config) bool {
	return c.AutoCreate != nil || len(c.Partitions)+len(c.Entries)+len(c.Providers)+len(c.Variables)+len(c.Users) > 0
}
