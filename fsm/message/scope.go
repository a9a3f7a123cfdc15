package message

import "strings"

// Clients choose the names of their temporary destinations, and Java clients build them from
// an address and a port. So the broker adds the user's name: each user's names are its own,
// and a late reply cannot reach another user who has come to the same name.

// No user's name has a colon, so the last scopeMark in a name is the broker's.
const scopeMark, scopeEnd = "/${u:", "}"

// ScopedTo returns the name under which the broker keeps a user's temporary destination.
func (d Destination) ScopedTo(user string) Destination {
	d.Name += scopeMark + user + scopeEnd
	return d
}

// Unscoped reverses ScopedTo. For any other destination it returns that, and no user.
func (d Destination) Unscoped() (_ Destination, user string) {
	if d.Temporary() && strings.HasSuffix(d.Name, scopeEnd) {
		if i := strings.LastIndex(d.Name, scopeMark); i >= len(TemporaryPrefix) {
			return Destination{Kind: d.Kind, Name: d.Name[:i]}, d.Name[i+len(scopeMark) : len(d.Name)-len(scopeEnd)]
		}
	}
	return d, ""
}
