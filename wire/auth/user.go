package auth

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/meta"
)

// The roles that mean something by themselves. Others get their rights from destinations.
const (
	// AdminRole may do everything.
	AdminRole = "admin"
	// MonitorRole may read the API's status and stats, but no message.
	MonitorRole = "monitor"
)

// guestName is also guest's password.
const guestName = "guest"

// Users is a cluster's accounts at one moment, as in a *meta.Catalog. Their Credentials are from HashPassword.
type Users interface {
	User(name string) (meta.User, bool)
	Users() []meta.User
}

// Identity is a client that has logged in. The zero value is nobody, and has no right.
type Identity struct {
	Name string
	// Roles is read-only, and as of the login.
	Roles []string
	// Guest is the built-in user, as opposed to one who was given that name.
	Guest bool
	// Internal is a part of the broker itself, such as a bridge. It has no account, and no login
	// yields it. Its name should have a colon, which no user's can.
	Internal bool
}

func guest() Identity { return Identity{Name: guestName, Roles: []string{AdminRole}, Guest: true} }

// Admin reports whether the client may do everything.
func (id Identity) Admin() bool { return slices.Contains(id.Roles, AdminRole) }

// Monitor reports whether the client may read the API's status and stats, as an admin may too.
func (id Identity) Monitor() bool { return id.Admin() || slices.Contains(id.Roles, MonitorRole) }

// Refresh returns the identity with its present roles, or false if it could no longer log in.
func (id Identity) Refresh(users Users) (Identity, bool) {
	if id.Guest || id.Internal {
		return id, id.Internal || len(users.Users()) == 0
	}
	user, ok := users.User(id.Name)
	return Identity{Name: id.Name, Roles: user.Roles}, ok
}
