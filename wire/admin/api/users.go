package api

import "time"

// The routes of users and logins.
var (
	// Login trades a password for a token, to be sent as "Authorization: Bearer TOKEN". It suits a
	// browser: there is no cookie. Other callers may as well use basic authentication on each request.
	Login = route[Credentials, Token]("login", "POST /login", Public)
	// Logout ends the token that the request carries, on every node.
	Logout = route[Empty, Empty]("logout", "POST /logout", AnyUser)
	// WhoAmI says as whom the caller is known. It answers 401 if a login is needed.
	WhoAmI = route[Empty, Caller]("who-am-i", "GET /whoami", AnyUser)

	// ListUsers lists the users.
	ListUsers = route[Search, Page[User]]("list-users", "GET /users", Admin)
	// CreateUser adds a user. The first must be an admin, since it ends guest's access.
	CreateUser = route[NewUser, User]("create-user", "POST /users", Admin)
	// ChangeUser changes a user's password or roles.
	ChangeUser = route[UserChange, User]("change-user", "PATCH /users/{name}", Admin)
	// DeleteUser removes a user and closes its connections. The last admin cannot be removed.
	DeleteUser = route[NameRef, Empty]("delete-user", "DELETE /users/{name}", Admin)
)

// Credentials are a user's name and password.
type Credentials struct {
	User     string `json:"user"`
	Password string `json:"password"`
}

// Token stands for a login until it expires, or its user is removed or gets a new password. Nodes
// that share a cluster secret accept one another's; without one it is good until its node restarts.
type Token struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
	Caller  Caller    `json:"caller"`
}

// Caller is who makes a request.
type Caller struct {
	User  string   `json:"user"`
	Roles []string `json:"roles"`
	// Guest says that the cluster has no users, and the caller is on the node's machine.
	Guest bool `json:"guest"`
	// Admin and Monitor say which routes the caller may use.
	Admin   bool `json:"admin"`
	Monitor bool `json:"monitor"`
}

// User is an account.
type User struct {
	Name  string   `json:"name"`
	Roles []string `json:"roles"`
	// Digest says that it can use OpenMQ's digest login.
	Digest bool `json:"digest"`
}

// Secret is a password, in one of two forms. No answer holds either.
type Secret struct {
	Password string `json:"password,omitempty"`
	// PasswordHash is what "quorate user hash" prints.
	PasswordHash string `json:"password_hash,omitempty"`
	// Digest also keeps the key for OpenMQ's digest login, which is weaker.
	Digest bool `json:"digest,omitempty"`
}

// NewUser describes a user. In a configuration, one without a password keeps the one that it has.
type NewUser struct {
	Name  string   `json:"name"`
	Roles []string `json:"roles,omitempty"`
	Secret
}

// UserChange is a new password, new roles or both.
type UserChange struct {
	NameRef
	// Roles, unless absent, replace all that the user has.
	Roles []string `json:"roles,omitzero"`
	// IfRoles, unless absent, are the roles that the user must have now, or nothing is changed.
	IfRoles []string `json:"if_roles,omitzero"`
	// Password and PasswordHash are as for a new user.
	Password     string `json:"password,omitempty"`
	PasswordHash string `json:"password_hash,omitempty"`
	// Digest says whether a new password also serves OpenMQ's digest login. If it is absent, that stays as it is.
	Digest *bool `json:"digest,omitempty"`
}
