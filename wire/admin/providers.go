package admin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/bridge/provider"
)

// secretOption matches the names of the options that are hidden like a password.
var secretOption = regexp.MustCompile(`(?i)pass|secret|token|key$`)

// providerRoutes serves the providers and variables that bridges use.
type providerRoutes struct{ *Cluster }

func (s *providerRoutes) endpoints() []Endpoint {
	return []Endpoint{
		Implement(api.ListProviders, func(_ *Call, q api.Search) (api.Page[api.Provider], error) {
			return searchPage(convert(s.Node.Catalog().Providers(), providerDocument), q, func(p *api.Provider) string { return p.Name })
		}),
		Implement(api.PutProvider, func(c *Call, given api.NewProvider) (api.Provider, error) {
			catalog, err := s.Node.Refresh(c)
			if err != nil {
				return api.Provider{}, err
			}
			provider, err := storedProvider(api.Provider{Name: given.Name, Remote: given.Remote}, catalog)
			if err != nil {
				return api.Provider{}, invalid(err)
			}
			c.Note("address", provider.Address)
			return providerDocument(provider), s.Editor.PutProvider(c, provider, meta.Always)
		}),
		action(api.DeleteProvider, func(c *Call, r api.NameRef) error { return s.Editor.DeleteProvider(c, r.Name) }),

		Implement(api.ListVariables, func(_ *Call, q api.Search) (api.Page[api.Variable], error) {
			return searchPage(convert(s.Node.Catalog().Variables(), variableDocument), q, func(v *api.Variable) string { return v.Name })
		}),
		action(api.PutVariable, func(c *Call, v api.NewVariable) error {
			c.Note("value", v.Value)
			if err := settings.CheckName("variable", v.Name); err != nil {
				return invalid(err)
			}
			return s.Editor.PutVariable(c, meta.Variable{Name: v.Name, Value: v.Value}, meta.Always)
		}),
		action(api.DeleteVariable, func(c *Call, r api.NameRef) error { return s.Editor.DeleteVariable(c, r.Name) }),
	}
}

func variableDocument(v meta.Variable) api.Variable { return api.Variable(v) }

func providerDocument(p meta.Provider) api.Provider {
	shown := api.Remote{Protocol: p.Protocol, Address: p.Address, User: p.User, Options: maps.Clone(p.Options)}
	if p.Password != "" {
		shown.Password = api.Hidden
	}
	for name := range shown.Options {
		if secretOption.MatchString(name) {
			shown.Options[name] = api.Hidden
		}
	}
	return api.Provider{Name: p.Name, Remote: shown}
}

// CheckProvider says what is wrong with a provider, without quoting a secret.
func CheckProvider(p api.Provider) error {
	if err := settings.CheckName("provider", p.Name); err != nil {
		return err
	}
	switch protocol := protocolOf(p); {
	case protocol != api.OpenMQ && protocol != api.STOMP:
		return fmt.Errorf("protocol: %q is neither %s nor %s", p.Protocol, api.OpenMQ, api.STOMP)
	case strings.TrimSpace(p.Address) == "":
		return errors.New("address: a provider needs one")
	case strings.Contains(p.Address, "@"):
		return errors.New("address: it is shown to monitors, so give the credentials as user and password")
	}
	return provider.Check(meta.Provider{Protocol: protocolOf(p), Address: p.Address, Options: p.Options})
}

func protocolOf(p api.Provider) string { return cmp.Or(strings.ToLower(p.Protocol), api.OpenMQ) }

// storedProvider checks p, and takes its hidden secrets from the provider of that name.
func storedProvider(p api.Provider, catalog *meta.Catalog) (meta.Provider, error) {
	stored := meta.Provider{
		Name: p.Name, Protocol: protocolOf(p), Address: p.Address, User: p.User, Password: p.Password, Options: maps.Clone(p.Options),
	}
	old, _ := catalog.Provider(p.Name)
	if p.Password == api.Hidden {
		if stored.Password = old.Password; old.Password == "" {
			return stored, fmt.Errorf("password: %s keeps the one that the provider has, and it has none", api.Hidden)
		}
	}
	for name, value := range p.Options {
		if value == api.Hidden {
			if stored.Options[name] = old.Options[name]; old.Options[name] == "" {
				return stored, fmt.Errorf("%s: %s keeps the value that the provider has, and it has none", name, api.Hidden)
			}
		}
	}
	return stored, CheckProvider(p)
}
