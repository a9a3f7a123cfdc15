package auth

import "slices"

// The roles that mean something by themselves. Others get their rights from destinations.
const (
	// AdminRole may do everything.
	AdminRole = "admin"
	// MonitorRole may read the API's status and stats, but no message.
	MonitorRole = "monitor"
)

// guestName is also guest's password.
const guestName = "guest"

// User is an account as the cluster stores it.
type User struct {
	Name string
	// Hash is from HashPassword.
	Hash  string
	Roles []string
}

// Users is a cluster's accounts at one moment.
type Users interface {
	User(name string) (User, bool)
	Empty() bool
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
		return id, id.Internal || users.Empty()
	}
	user, ok := users.User(id.Name)
	return Identity{Name: id.Name, Roles: user.Roles}, ok
}
