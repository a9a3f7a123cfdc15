package meta

import (
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/settings"
)

// AppendSince appends the news that bring a catalog of an earlier revision up to
// c. Since zero, or since before a removal, that is all of c. The enclosing
// format carries the version.
func (c *Catalog) AppendSince(dst []byte, since uint64) []byte {
	if since < c.removed {
		since = 0
	}
	dst = codec.AppendUint(codec.AppendUint(codec.AppendUint(dst, since), c.revision), c.removed)
	if dst = codec.AppendBool(dst, c.rules.revision > since); c.rules.revision > since {
		dst = c.rules.append(dst)
	}
	return appendList(dst, slices.Collect(c.ChangedSince(since)), appendRecord)
}

// ReadNews reads what AppendSince wrote and returns the newer of the two
// catalogs. It fails r if the news begin after c ends.
func (c *Catalog) ReadNews(r *codec.Reader) *Catalog {
	since, base := r.Uint(), c
	if since == 0 {
		base = new(Catalog)
	} else if since > c.revision {
		r.Fail("news of a later catalog")
	}
	next := base.draft()
	next.revision, next.removed = r.Uint(), r.Uint()
	if r.Bool() {
		next.rules = readRules(r)
	}
	if next.removed > next.revision || next.rules.revision > max(next.revision, c.revision) {
		r.Fail("a catalog older than its parts")
	}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		d := readRecord(r)
		if d.changed == 0 || d.changed > next.revision {
			r.Fail("a catalog older than its parts")
		}
		next.index(d)
	}
	if r.Err() != nil || next.revision <= c.revision {
		return c
	}
	return next
}

func appendRecord(dst []byte, d *Destination) []byte {
	dst = codec.AppendUint(AppendDestination(dst, d.Name), uint64(d.Partition))
	dst = codec.AppendUint(codec.AppendUint(codec.AppendUint(dst, d.Version), d.Created), d.changed)
	dst = d.Values().Append(d.Settings.Append(codec.AppendBool(dst, d.Plain)))
	r := d.Retirement
	if dst = codec.AppendBool(dst, r != nil); r != nil {
		dst = codec.AppendBool(codec.AppendUint(dst, r.Version), r.IfEmpty)
		dst = r.Values.Append(codec.AppendUint(dst, uint64(r.Partition)))
	}
	return dst
}

func readRecord(r *codec.Reader) *Destination {
	d := &Destination{
		Name: ReadDestination(r), Partition: r.Uint32(), Version: r.Uint(), Created: r.Uint(), changed: r.Uint(),
		Plain: r.Bool(), Settings: share(settings.ReadSettings(r)),
	}
	if own := settings.ReadValues(r); !own.Empty() {
		d.own = new(own)
	}
	if r.Bool() {
		d.Retirement = &Retirement{Version: r.Uint(), IfEmpty: r.Bool(), Partition: r.Uint32(), Values: settings.ReadValues(r)}
	}
	return d
}

func (u *rules) append(dst []byte) []byte {
	dst = append(codec.AppendUint(dst, u.revision), byte(u.autoCreate))
	dst = appendList(dst, u.policies, func(dst []byte, e settings.Entry) []byte {
		return e.Values.Append(AppendDestination(dst, e.Destination))
	})
	dst = appendList(appendList(dst, u.users, appendUser), u.providers, appendProvider)
	return appendList(dst, u.variables, appendVariable)
}

func readRules(r *codec.Reader) rules {
	u := rules{
		revision: r.Uint(), autoCreate: choice(r.Byte()),
		policies: readList(r, func(r *codec.Reader) settings.Entry {
			return settings.Entry{Destination: ReadDestination(r), Values: settings.ReadValues(r)}
		}),
		users: readList(r, readUser), providers: readList(r, readProvider), variables: readList(r, readVariable),
	}
	if u.revision == 0 || u.autoCreate > chosenOff || !slices.IsSortedFunc(u.policies, settings.Compare) ||
		!inOrder(u.users) || !inOrder(u.providers) || !inOrder(u.variables) {
		r.Fail("rules out of order")
	}
	return u
}

func appendUser(dst []byte, u User) []byte {
	return codec.AppendBytes(appendList(codec.AppendString(dst, u.Name), u.Roles, codec.AppendString), u.Credentials)
}

func readUser(r *codec.Reader) User {
	return User{Name: r.Text(), Roles: readList(r, (*codec.Reader).Text), Credentials: slices.Clone(r.Bytes())}
}

func appendProvider(dst []byte, p Provider) []byte {
	for _, field := range []string{p.Name, p.Protocol, p.Address, p.User, p.Password} {
		dst = codec.AppendString(dst, field)
	}
	return appendList(dst, slices.Sorted(maps.Keys(p.Options)), func(dst []byte, key string) []byte {
		return appendVariable(dst, Variable{key, p.Options[key]})
	})
}

func readProvider(r *codec.Reader) Provider {
	p := Provider{Name: r.Text(), Protocol: r.Text(), Address: r.Text(), User: r.Text(), Password: r.Text()}
	for _, option := range readList(r, readVariable) {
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
