package meta

import (
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// AppendSince appends the delta that brings a catalog of an earlier revision up to
// c. Since zero, or since before a removal that c has forgotten, that is all of
// c. The enclosing format carries the version.
func (c *Catalog) AppendSince(dst []byte, since uint64) []byte {
	if since < c.forgotten {
		since = 0
	}
	f := &codec.Coder{Out: dst}
	if f.Fields(&since, &c.revision, &c.forgotten); f.Present(c.rules.revision > since) {
		c.rules.code(f)
	}
	removals := slices.DeleteFunc(slices.Clone(c.removals), func(r removal) bool { return r.revision <= since })
	changed := slices.Collect(c.ChangedSince(since))
	f.Fields(codec.List(&removals, func(r *removal, f *codec.Coder) { f.Fields(r.name.Code, &r.revision) }))
	f.Fields(codec.List(&changed, func(d **Destination, f *codec.Coder) { (*d).code(f) }))
	return f.Out
}

// ReadDelta reads what AppendSince wrote, which must be the rest of r, and returns
// the newer of the two catalogs. It fails r if the delta begins after c's revision.
func (c *Catalog) ReadDelta(r *codec.Reader) *Catalog {
	since, revision, forgotten := r.Uint(), r.Uint(), r.Uint()
	if since > c.revision {
		r.Fail("a delta of a later catalog")
	}
	if revision <= c.revision {
		r.Next(r.Len())
		return c
	}
	base := c
	if since == 0 {
		base = &Catalog{forgotten: forgotten, revised: revision}
	}
	next := base.draft()
	next.revision = revision
	if r.Bool() {
		next.rules = rules{}
		r.Fields(next.rules.code)
	}
	// A delta can repeat changes that the base has already, when two requests for deltas overlap.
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
		d := &Destination{Settings: &defaultSettings}
		if r.Fields(d.code); fresh(d.changed) {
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

func (d *Destination) code(f *codec.Coder) {
	f.Fields(d.Name.Code, &d.Partition, &d.Version, &d.Created, &d.changed, &d.Plain)
	// Most destinations have the defaults and nothing of their own.
	if usual := f.Present(d.Settings == &defaultSettings && d.own == nil); !usual {
		resolved, own := *d.Settings, d.Values()
		if f.Fields(resolved.Code, own.Code); f.Reading() {
			d.Settings = share(resolved)
			d.setValues(own)
		}
	}
	if f.Present(d.Retirement != nil) {
		if f.Reading() {
			d.Retirement = new(Retirement)
		}
		f.Fields(&d.Retirement.Version, &d.Retirement.IfEmpty, &d.Retirement.Partition, d.Retirement.Values.Code)
	}
}

func (u *rules) code(f *codec.Coder) {
	policy := func(e *settings.Entry, f *codec.Coder) { f.Fields(e.Destination.Code, e.Values.Code) }
	f.Fields(&u.revision, codec.Byte(&u.autoCreate), codec.List(&u.policies, policy))
	f.Fields(codec.List(&u.users, (*User).code), codec.List(&u.providers, (*Provider).code), codec.List(&u.variables, (*Variable).code))
	if f.Has(format.V2) {
		f.Fields(codec.Sections(ruleSections, u))
	}
	sorted := slices.IsSortedFunc(u.policies, settings.Compare) && inOrder(u.users) && inOrder(u.providers) && inOrder(u.variables)
	f.Check(u.revision > 0 && u.autoCreate <= chosenOff && sorted, "rules out of order")
}

// ruleSections hold the rules that version 1 did not have, in order of their tags.
//
// Commands of version 1 must leave them empty. Replicas start from snapshots that
// were taken at different entries, so they would otherwise disagree.
var ruleSections = []codec.Section[*rules]{
	{Tag: 20, Code: (*rules).codeDeclared, Used: func(u *rules) bool { return len(u.declared)+len(u.removed) > 0 }},
	{Tag: 21, Code: (*rules).codeTokens, Used: func(u *rules) bool { return len(u.tokens) > 0 }},
	{Tag: 60, Code: (*rules).codeRemovedBridges, Used: func(u *rules) bool { return len(u.removedBridges) > 0 }},
}

func (u *User) code(f *codec.Coder) { f.Fields(&u.Name, &u.Roles, &u.Credentials) }

func (p *Provider) code(f *codec.Coder) {
	var options []Variable
	for _, name := range slices.Sorted(maps.Keys(p.Options)) {
		options = append(options, Variable{name, p.Options[name]})
	}
	f.Fields(&p.Name, &p.Protocol, &p.Address, &p.User, &p.Password, codec.List(&options, (*Variable).code))
	if f.Reading() && len(options) > 0 {
		p.Options = map[string]string{}
		for _, option := range options {
			p.Options[option.Name] = option.Value
		}
	}
}

func (v *Variable) code(f *codec.Coder) { f.Fields(&v.Name, &v.Value) }
