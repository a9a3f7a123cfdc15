package settings

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/codec"
)

// Values are the settings that an entry or a policy gives, and no others. The
// zero value gives none. A copy is independent of its original.
type Values struct {
	given  uint64 // a bit per tag
	values Settings
}

func (d Descriptor) bit() uint64 { return 1 << d.tag }

// Set reads the text as the setting's value. The error names the key.
func (v *Values) Set(key, text string) error {
	d, err := Lookup(key)
	if err != nil {
		return err
	}
	if err := d.field.parse(&v.values, strings.TrimSpace(text)); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	v.given |= d.bit()
	return nil
}

// Unset leaves the setting to policies and its default.
func (v *Values) Unset(key string) error {
	d, err := Lookup(key)
	if err == nil {
		v.given &^= d.bit()
		d.field.copy(&v.values, &Settings{})
	}
	return err
}

// Get returns the text of a setting, if it is given.
func (v Values) Get(key string) (text string, given bool) {
	for d := range v.descriptors() {
		if d.Key == key {
			return d.Format(&v.values), true
		}
	}
	return "", false
}

// All yields the key and the text of what is given, in the order of Descriptors.
func (v Values) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for d := range v.descriptors() {
			if !yield(d.Key, d.Format(&v.values)) {
				return
			}
		}
	}
}

// Empty reports whether nothing is given.
func (v Values) Empty() bool { return v.given == 0 }

// Equal reports whether both give the same settings the same values.
func (v Values) Equal(other Values) bool {
	return v.given == other.given && v.values.Equal(&other.values)
}

// Aliases returns the value of aliases, which never comes from a policy.
func (v Values) Aliases() []string { return v.values.Aliases }

// Merge takes over all that other gives.
func (v *Values) Merge(other Values) {
	other.applyTo(&v.values)
	v.given |= other.given
}

// Over returns base with what v gives in place of its own.
func (v Values) Over(base Settings) Settings {
	v.applyTo(&base)
	return base
}

func (v *Values) applyTo(s *Settings) {
	for d := range v.descriptors() {
		d.field.copy(s, &v.values)
	}
}

func (v *Values) descriptors() iter.Seq[*Descriptor] {
	return func(yield func(*Descriptor) bool) {
		for i := range table {
			if d := &table[i]; v.given&d.bit() != 0 && !yield(d) {
				return
			}
		}
	}
}

// Code writes or reads each given setting as its tag and its value, and then a zero.
func (v *Values) Code(f *codec.Coder) {
	if f.Reading() {
		*v = readValues(f.In)
		return
	}
	for d := range v.descriptors() {
		f.Out = d.field.append(append(f.Out, d.tag), &v.values)
	}
	f.Out = append(f.Out, 0)
}

// readValues fails on a setting of a later release, because a replica that ignored one would diverge.
func readValues(r *codec.Reader) Values {
	var v Values
	for tag := r.Byte(); tag != 0; tag = r.Byte() {
		i := slices.IndexFunc(table, func(d Descriptor) bool { return d.tag == tag })
		if i < 0 || v.given&table[i].bit() != 0 {
			r.Fail(fmt.Sprintf("unknown or repeated setting %d", tag))
			break
		}
		table[i].field.read(r, &v.values)
		v.given |= table[i].bit()
	}
	if r.Err() != nil {
		return Values{}
	}
	return v
}

// Code writes or reads s as the Values in which it differs from Default. So a setting
// that nobody uses costs nothing, and a node of an earlier release can still read the rest.
func (s *Settings) Code(f *codec.Coder) {
	if f.Reading() {
		*s = readValues(f.In).Over(defaults)
		return
	}
	v := Values{values: *s}
	for i := range table {
		if d := &table[i]; !d.field.equal(s, &defaults) {
			v.given |= d.bit()
		}
	}
	v.Code(f)
}
