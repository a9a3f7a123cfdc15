package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// settingsRoutes serves the settings of destinations and policies.
type settingsRoutes struct{ *Cluster }

func (s *settingsRoutes) endpoints() []Endpoint {
	return []Endpoint{
		Implement(api.ListDescriptors, listDescriptors),
		Implement(api.GetSettings, func(_ *Call, r api.DestinationRef) (api.Settings, error) {
			t, err := parseTarget(r.Destination)
			return settingsDocument(s.Node.Catalog(), t.Destination), err
		}),
		Implement(api.ChangeSettings, func(c *Call, change api.SettingsChange) (api.Settings, error) {
			d, err := s.configure(c, change, meta.IfPresent)
			return settingsDocument(s.Node.Catalog(), d), err
		}),
		action(api.CreateDestination, func(c *Call, d api.NewDestination) error {
			_, err := s.configure(c, api.SettingsChange{DestinationRef: d.DestinationRef, Set: d.Settings}, meta.Always)
			return err
		}),
		action(api.Suspend, func(c *Call, r api.DestinationRef) error { return s.setSuspended(c, r, "true") }),
		action(api.Resume, s.resume),
		Implement(api.ListPolicies, func(_ *Call, q api.Search) (api.Page[api.Entry], error) {
			return searchPage(convert(s.Node.Catalog().Policies(), entryDocument), q, func(e *api.Entry) string { return e.Destination })
		}),
	}
}

func listDescriptors(_ *Call, p api.Paging) (api.Page[api.Descriptor], error) {
	order := map[string]int{}
	descriptors := convert(settings.Descriptors(), func(d settings.Descriptor) api.Descriptor {
		order[d.Key] = len(order)
		return api.Descriptor{
			Key: d.Key, Kind: string(d.Kind), Choices: append([]string{}, d.Choices...), Default: d.Default(),
			Meaning: d.Meaning, KnownAs: d.KnownAs, EntryOnly: d.EntryOnly,
		}
	})
	return PageOf(descriptors, p, func(d *api.Descriptor) string { return fmt.Sprintf("%04d", order[d.Key]) })
}

func entryDocument(e settings.Entry) api.Entry {
	return api.Entry{Destination: e.Destination.String(), Settings: maps.Collect(e.Values.All())}
}

// ParseEntry reads and checks the settings of a destination or a policy.
func ParseEntry(given api.Entry) (entry settings.Entry, err error) {
	if entry.Destination, err = parseName(given.Destination); err != nil {
		return entry, err
	}
	for _, key := range slices.Sorted(maps.Keys(given.Settings)) {
		if err := entry.Values.Set(key, given.Settings[key]); err != nil {
			return entry, err
		}
	}
	return entry, entry.Validate()
}

// ownValues returns the real name of a destination or a policy, and what is set on it.
func ownValues(catalog *meta.Catalog, d message.Destination) (entry settings.Entry, exists bool) {
	if found := catalog.Lookup(d); found != nil {
		return settings.Entry{Destination: found.Name, Values: found.Values()}, true
	}
	policies := catalog.Policies()
	if i := slices.IndexFunc(policies, func(e settings.Entry) bool { return e.Destination == d }); i >= 0 {
		return policies[i], true
	}
	return settings.Entry{Destination: d}, false
}

func settingsDocument(catalog *meta.Catalog, d message.Destination) api.Settings {
	own, _ := ownValues(catalog, d)
	effective := catalog.SettingsOf(d)
	if settings.IsPolicy(d) {
		effective = new(own.Values.Over(*effective))
	}
	return api.Settings{Destination: own.Destination.String(), Settings: convert(settings.Descriptors(), func(setting settings.Descriptor) api.Setting {
		source := settings.Source(setting.Key, own.Destination, own.Values, catalog.Policies())
		return api.Setting{Key: setting.Key, Value: setting.Format(effective), Source: source.String()}
	})}
}

// configure changes settings. The mode is for destinations: a policy is created by being set.
func (s *settingsRoutes) configure(c *Call, change api.SettingsChange, mode meta.Mode) (message.Destination, error) {
	entry, err := ParseEntry(api.Entry{Destination: change.Destination, Settings: change.Set})
	if err != nil {
		return entry.Destination, invalid(err)
	}
	var set []string
	for key, text := range entry.Values.All() {
		set = append(set, key+"="+text)
	}
	c.Note("set", strings.Join(set, " "))
	c.Note("unset", strings.Join(change.Unset, " "))
	if settings.IsPolicy(entry.Destination) && len(set) > 0 {
		mode = meta.Always
	}
	command := meta.Configure{Destination: entry.Destination, Set: entry.Values, Unset: change.Unset, Mode: mode}
	if err := command.Validate(); err != nil {
		return entry.Destination, invalid(err)
	}
	return entry.Destination, s.Editor.Configure(c, command)
}

func (s *settingsRoutes) setSuspended(c *Call, r api.DestinationRef, value string) error {
	_, err := s.configure(c, api.SettingsChange{DestinationRef: r, Set: map[string]string{"suspended": value}}, meta.IfPresent)
	return err
}

// resume unsets "suspended". It sets that to false only if a policy would keep the destination suspended.
func (s *settingsRoutes) resume(c *Call, r api.DestinationRef) error {
	d, err := s.configure(c, api.SettingsChange{DestinationRef: r, Unset: []string{"suspended"}}, meta.IfPresent)
	if err == nil && s.Node.Catalog().SettingsOf(d).Suspended {
		return s.setSuspended(c, r, "false")
	}
	return err
}
