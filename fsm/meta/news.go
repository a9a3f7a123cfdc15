package meta

import (
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// AppendSince appends the news that bring a catalog of an earlier revision up to
// c. Since zero, or since before a removal that c has forgotten, that is all of
// c. The enclosing format carries the version.
func (c *Catalog) AppendSince(dst []byte, since uint64) []byte {
	if since < c.forgotten {
		since = 0
	}
	dst = codec.AppendUint(codec.AppendUint(codec.AppendUint(dst, since), c.revision), c.forgotten)
	if dst = codec.AppendBool(dst, c.rules.revision > since); c.rules.revision > since {
		dst = c.rules.append(dst)
	}
	removals := c.removals
	for len(removals) > 0 && removals[0].revision <= since {
		removals = removals[1:]
	}
	dst = codec.AppendList(dst, removals, func(dst []byte, r removal) []byte {
		return codec.AppendUint(r.name.Append(dst), r.revision)
	})
	return codec.AppendList(dst, slices.Collect(c.ChangedSince(since)), appendRecord)
}

// ReadDelta reads what AppendSince wrote, which must be the rest of r, and returns
// the newer of the two catalogs. It fails r if the news begin after c ends.
func (c *Catalog) ReadDelta(r *codec.Reader) *Catalog {
	since, revision, forgotten := r.Uint(), r.Uint(), r.Uint()
	if since > c.revision {
		r.Fail("news of a later catalog")
	}
	if revision <= c.revision {
		r.Next(r.Len())
		return c
	}
	base := c
	if since == 0 {
		base = &Catalog{forgotten: forgotten}
	}
	next := base.draft()
	next.revision = revision
	if r.Bool() {
		next.rules = readRules(r)
	}
	// Answers to calls that overlap repeat much of what the base has.
	fresh := func(changed uint64) bool {
		if changed == 0 || changed > revision {
			r.Fail("a catalog older than its parts")
		}
		return changed > base.revision
	}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		if gone := (removal{message.ReadDestination(r), r.Uint()}); fresh(gone.revision) {
			next.remove(gone)
		}
	}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		if d := readRecord(r); fresh(d.changed) {
			next.index(d)
		}
	}
	if max(next.forgotten, next.rules.revision) > revision {
		r.Fail("a catalog older than its parts")
	}
	if r.Err() != nil {
		return c
	}
	return next
}

func appendRecord(dst []byte, d *Destination) []byte {
	dst = codec.AppendUint(d.Name.Append(dst), uint64(d.Partition))
	dst = codec.AppendUint(codec.AppendUint(codec.AppendUint(dst, d.Version), d.Created), d.changed)
	// Most destinations have the defaults and nothing of their own.
	usual := d.Settings == &defaultSettings && d.own == nil
	if dst = codec.AppendBool(codec.AppendBool(dst, d.Plain), usual); !usual {
		dst = d.Values().Append(d.Settings.Append(dst))
	}
	r := d.Retirement
	if dst = codec.AppendBool(dst, r != nil); r != nil {
		dst = codec.AppendBool(codec.AppendUint(dst, r.Version), r.IfEmpty)
		dst = r.Values.Append(codec.AppendUint(dst, uint64(r.Partition)))
	}
	return dst
}

func readRecord(r *codec.Reader) *Destination {
	d := &Destination{
		Name: message.ReadDestination(r), Partition: r.Uint32(), Version: r.Uint(), Created: r.Uint(), changed: r.Uint(),
		Plain: r.Bool(), Settings: &defaultSettings,
	}
	if usual := r.Bool(); !usual {
		d.Settings = share(settings.ReadSettings(r))
		if own := settings.ReadValues(r); !own.Empty() {
			d.own = new(own)
		}
	}
	if r.Bool() {
		d.Retirement = &Retirement{Version: r.Uint(), IfEmpty: r.Bool(), Partition: r.Uint32(), Values: settings.ReadValues(r)}
	}
	return d
}

func (u *rules) append(dst []byte) []byte {
	dst = append(codec.AppendUint(dst, u.revision), byte(u.autoCreate))
	dst = codec.AppendList(dst, u.policies, func(dst []byte, e settings.Entry) []byte {
		return e.Values.Append(e.Destination.Append(dst))
	})
	dst = codec.AppendList(codec.AppendList(dst, u.users, appendUser), u.providers, appendProvider)
	return codec.AppendSections(codec.AppendList(dst, u.variables, appendVariable), ruleSections, u)
}

func readRules(r *codec.Reader) rules {
	u := rules{
		revision: r.Uint(), autoCreate: choice(r.Byte()),
		policies: codec.ReadList(r, func(r *codec.Reader) settings.Entry {
			return settings.Entry{Destination: message.ReadDestination(r), Values: settings.ReadValues(r)}
		}),
		users: codec.ReadList(r, readUser), providers: codec.ReadList(r, readProvider), variables: codec.ReadList(r, readVariable),
	}
	if r.Version() >= format.V2 {
		codec.ReadSections(r, ruleSections, &u)
	}
	if u.revision == 0 || u.autoCreate > chosenOff || !slices.IsSortedFunc(u.policies, settings.Compare) ||
		!inOrder(u.users) || !inOrder(u.providers) || !inOrder(u.variables) {
		r.Fail("rules out of order")
	}
	return u
}

func appendUser(dst []byte, u User) []byte {
	return codec.AppendBytes(codec.AppendList(codec.AppendString(dst, u.Name), u.Roles, codec.AppendString), u.Credentials)
}

func readUser(r *codec.Reader) User {
	return User{Name: r.Text(), Roles: codec.ReadList(r, (*codec.Reader).Text), Credentials: slices.Clone(r.Bytes())}
}

func appendProvider(dst []byte, p Provider) []byte {
	for _, field := range []string{p.Name, p.Protocol, p.Address, p.User, p.Password} {
		dst = codec.AppendString(dst, field)
	}
	return codec.AppendList(dst, slices.Sorted(maps.Keys(p.Options)), func(dst []byte, key string) []byte {
		return appendVariable(dst, Variable{key, p.Options[key]})
	})
}

func readProvider(r *codec.Reader) Provider {
	p := Provider{Name: r.Text(), Protocol: r.Text(), Address: r.Text(), User: r.Text(), Password: r.Text()}
	for _, option := range codec.ReadList(r, readVariable) {
		if p.Options == nil {
			p.Options = make(map[string]string)
		}
		p.Options[option.Name] = option.Value
	}
	return p
}

func appendVariable(dst []byte, v Variable) []byte {
	return codec.AppendString(codec.AppendString(dst, v.Name), v.Value)
}

func readVariable(r *codec.Reader) Variable { return Variable{Name: r.Text(), Value: r.Text()} }
