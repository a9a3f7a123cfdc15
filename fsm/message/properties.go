package message

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// Property is a named value.
type Property struct {
	Name  string
	Value Value
}

// Properties is a list, because messages have too few for a map to pay.
type Properties []Property

// Get returns the value of the first property with that name.
func (ps Properties) Get(name string) (Value, bool) {
	for i := range ps {
		if ps[i].Name == name {
			return ps[i].Value, true
		}
	}
	return Value{}, false
}

// Set adds or replaces a property. An absent value deletes it.
func (ps *Properties) Set(name string, value Value) {
	if value.kind == 0 {
		ps.Delete(name)
		return
	}
	for i := range *ps {
		if (*ps)[i].Name == name {
			(*ps)[i].Value = value
			return
		}
	}
	*ps = append(*ps, Property{name, value})
}

// Delete removes a property in place, keeping the order of the others.
func (ps *Properties) Delete(name string) {
	*ps = slices.DeleteFunc(*ps, func(p Property) bool { return p.Name == name })
}

func (p *Property) validate() error {
	switch {
	case p.Name == "":
		return errors.New("a property has no name")
	case !fitsJavaUTF(p.Name):
		return tooLarge("property name", javaUTFSize(p.Name), MaxPropertyTextSize)
	case storedCode(p.Value) == 0:
		return fmt.Errorf("property %.64q has no value", p.Name)
	case !fitsJavaUTF(p.Value.Text()):
		return tooLarge(fmt.Sprintf("property %.64q", p.Name), javaUTFSize(p.Value.text), MaxPropertyTextSize)
	}
	return nil
}

func fitsJavaUTF(s string) bool {
	return len(s) <= MaxPropertyTextSize/3 || javaUTFSize(s) <= MaxPropertyTextSize
}

// javaUTFSize returns the length of s in Java's modified UTF-8, where a stray
// byte becomes U+FFFD.
func javaUTFSize(s string) int {
	size := 0
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		switch {
		case r == 0:
			size += 2
		case len(s) >= 3 && s[0] == 0xED && s[1]&0xE0 == 0xA0 && s[2]&0xC0 == 0x80: // unpaired surrogate
			size, n = size+3, 3
		case r > 0xFFFF:
			size += 6
		default:
			size += utf8.RuneLen(r)
		}
		s = s[n:]
	}
	return size
}
