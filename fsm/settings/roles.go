package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Rights is a set of things that may be done with a destination.
type Rights uint8

// The rights.
const (
	Read   Rights = 1 << iota // consume and browse
	Write                     // send
	Create                    // make the destination, or a durable subscription on it
)

var rightNames = []string{"read", "write", "create"}

// String returns the rights as in "read+write", or "none".
func (r Rights) String() string {
	var names []string
	for i, name := range rightNames {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return cmp.Or(strings.Join(names, "+"), "none")
}

// Grant gives rights to the users who have a role.
type Grant struct {
	Role   string
	Rights Rights
}

func (g Grant) String() string { return g.Role + "=" + g.Rights.String() }

// Roles are a destination's grants, sorted by role.
type Roles []Grant

// RightsOf returns all that is granted to any of the roles.
func (r Roles) RightsOf(roles []string) Rights {
	var rights Rights
	for _, grant := range r {
		if slices.Contains(roles, grant.Role) {
			rights |= grant.Rights
		}
	}
	return rights
}

var roles = textual(KindRoles, func(text string) (Roles, error) {
	grants, err := parseList(text, parseGrant)
	slices.SortFunc(grants, func(a, b Grant) int { return strings.Compare(a.Role, b.Role) })
	for i := 1; i < len(grants); i++ {
		if grants[i].Role == grants[i-1].Role {
			return nil, fmt.Errorf("the role %q is given twice", grants[i].Role)
		}
	}
	return grants, err
}, func(r Roles) string { return formatList(r) }, slices.Equal[Roles])

func parseGrant(text string) (Grant, error) {
	role, rights, found := strings.Cut(text, "=")
	if !found {
		return Grant{}, fmt.Errorf("%q is not ROLE=RIGHTS, as in billing=read+write", text)
	}
	grant := Grant{Role: strings.TrimSpace(role)}
	for name := range strings.SplitSeq(strings.ToLower(rights), "+") {
		name = strings.TrimSpace(name)
		if i := slices.Index(rightNames, name); i >= 0 {
			grant.Rights |= 1 << i
		} else if name != "none" {
			return Grant{}, fmt.Errorf("%q is not one of read, write, create and none; the nearest is %q", name, Nearest(name, rightNames))
		}
	}
	return grant, CheckName("role", grant.Role)
}
