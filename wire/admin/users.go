package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/auth"
)

const maxUserNameSize = 128

var errNoAdmin = refuse(http.StatusConflict,
	"that would leave no user with the role %s, and so nobody who could manage the cluster; add another first", auth.AdminRole)

// userRoutes serves the accounts.
type userRoutes struct {
	*Cluster
	guard *auth.Guard
}

func (s *userRoutes) endpoints() []Endpoint {
	return []Endpoint{
		Implement(api.ListUsers, func(_ *Call, q api.Search) (api.Page[api.User], error) {
			return searchPage(convert(s.Node.Catalog().Users(), userDocument), q, func(u *api.User) string { return u.Name })
		}),
		Implement(api.CreateUser, s.createUser),
		Implement(api.ChangeUser, s.changeUser),
		action(api.DeleteUser, func(c *Call, r api.NameRef) error { return s.removeUser(c, r.Name) }),
	}
}

func userDocument(u meta.User) api.User {
	return api.User{Name: u.Name, Roles: append([]string{}, u.Roles...), Digest: auth.ServesDigest(string(u.Credentials))}
}

// CheckUser says what is wrong with a user, without quoting its secret. The password may be absent.
func CheckUser(u api.NewUser) error {
	unfit := func(r rune) bool { return r == ':' || r == ' ' || !unicode.IsPrint(r) }
	switch {
	case u.Name == "" || len(u.Name) > maxUserNameSize || !utf8.ValidString(u.Name) || strings.ContainsFunc(u.Name, unfit):
		return fmt.Errorf("%.200q cannot name a user: use 1 to %d bytes, with no space or colon", u.Name, maxUserNameSize)
	case u.Password != "" && u.PasswordHash != "":
		return errors.New("give a password or its hash, not both")
	case len(u.Password) > auth.MaxPasswordSize:
		return fmt.Errorf("a password has at most %d bytes", auth.MaxPasswordSize)
	case u.Digest && u.Password == "" && !auth.ServesDigest(u.PasswordHash):
		return errors.New("digest needs the password itself, or a hash that was made with --digest")
	}
	for _, role := range u.Roles {
		if err := settings.CheckName("role", role); err != nil {
			return err
		}
	}
	if u.PasswordHash != "" {
		return auth.CheckHash(u.PasswordHash)
	}
	return nil
}

func sortedSet(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }

func isAdmin(u meta.User) bool { return slices.Contains(u.Roles, auth.AdminRole) }

// hasAdmin must stay true once there are users: if all were removed, guest would have every right again.
func hasAdmin(users []meta.User) bool { return slices.ContainsFunc(users, isAdmin) }

func without(users []meta.User, name string) []meta.User {
	return slices.DeleteFunc(slices.Clone(users), func(u meta.User) bool { return u.Name == name })
}

func findUser(users []meta.User, name string) (meta.User, bool) {
	return lo.Find(users, func(u meta.User) bool { return u.Name == name })
}

// credentials returns what to store of a secret, or kept if none is given.
func (s *userRoutes) credentials(ctx context.Context, user string, secret api.Secret, kept []byte) ([]byte, error) {
	switch {
	case secret.PasswordHash != "":
		return []byte(secret.PasswordHash), nil
	case secret.Password == "" && kept == nil:
		return nil, invalid(errors.New("a new user needs a password or its hash"))
	case secret.Password == "":
		return kept, nil
	}
	hash, err := s.guard.HashPassword(ctx, user, secret.Password, secret.Digest)
	return []byte(hash), err
}

func (s *userRoutes) createUser(c *Call, given api.NewUser) (_ api.User, err error) {
	c.Note("name", given.Name)
	c.Note("roles", strings.Join(given.Roles, ","))
	if err := CheckUser(given); err != nil {
		return api.User{}, invalid(err)
	}
	user := meta.User{Name: given.Name, Roles: sortedSet(given.Roles)}
	if user.Credentials, err = s.credentials(c, user.Name, given.Secret, nil); err != nil {
		return api.User{}, err
	}
	return userDocument(user), s.Editor.EditUser(c, func(users []meta.User) (_ meta.User, _ meta.Mode, err error) {
		if _, exists := findUser(users, user.Name); exists {
			err = refuse(http.StatusConflict, "the user %q exists already", user.Name)
		} else if len(users) == 0 && !isAdmin(user) {
			err = refuse(http.StatusConflict, "the first user needs the role %s, since it ends guest's access", auth.AdminRole)
		}
		return user, meta.IfAbsent, err
	})
}

func (s *userRoutes) changeUser(c *Call, given api.UserChange) (api.User, error) {
	if given.Roles != nil {
		c.Note("roles", "["+strings.Join(given.Roles, ",")+"]")
	}
	secret := api.Secret{Password: given.Password, PasswordHash: given.PasswordHash, Digest: given.Digest != nil && *given.Digest}
	if secret != (api.Secret{}) {
		c.Note("password", "changed")
	}
	if err := CheckUser(api.NewUser{Name: given.Name, Roles: given.Roles, Secret: secret}); err != nil {
		return api.User{}, invalid(err)
	}
	var user meta.User
	err := s.Editor.EditUser(c, func(users []meta.User) (_ meta.User, _ meta.Mode, err error) {
		var exists bool
		if user, exists = findUser(users, given.Name); !exists {
			return user, 0, noSuch("user", given.Name)
		}
		if given.IfRoles != nil && !slices.Equal(sortedSet(given.IfRoles), sortedSet(user.Roles)) {
			return user, 0, refuse(http.StatusConflict, "the roles of %q have been changed meanwhile, to [%s]", user.Name, strings.Join(user.Roles, ", "))
		}
		if given.Roles != nil {
			user.Roles = sortedSet(given.Roles)
		}
		if given.Digest == nil {
			secret.Digest = auth.ServesDigest(string(user.Credentials))
		}
		user, err = s.revised(c, users, user, secret)
		return user, meta.IfPresent, err
	})
	return userDocument(user), err
}

// revised gives user the credentials for secret. If secret is empty, the user keeps those that it has in users.
// It refuses a change that would leave no admin.
func (s *userRoutes) revised(ctx context.Context, users []meta.User, user meta.User, secret api.Secret) (_ meta.User, err error) {
	if !hasAdmin(append(without(users, user.Name), user)) {
		return user, errNoAdmin
	}
	old, _ := findUser(users, user.Name)
	user.Credentials, err = s.credentials(ctx, user.Name, secret, old.Credentials)
	return user, err
}

// replacePassword gives a user a new secret, unless its credentials are no longer those of old.
func (s *userRoutes) replacePassword(ctx context.Context, old meta.User, secret api.Secret) error {
	secret.Digest = secret.Digest || auth.ServesDigest(string(old.Credentials))
	return s.Editor.EditUser(ctx, func(users []meta.User) (_ meta.User, _ meta.Mode, err error) {
		user, exists := findUser(users, old.Name)
		if !exists {
			return user, 0, noSuch("user", old.Name)
		}
		if slices.Equal(user.Credentials, old.Credentials) {
			user.Credentials, err = s.credentials(ctx, user.Name, secret, nil)
		}
		return user, meta.IfPresent, err
	})
}

func (s *userRoutes) removeUser(ctx context.Context, name string) error {
	return s.Editor.EditUser(ctx, func(users []meta.User) (_ meta.User, _ meta.Mode, err error) {
		if rest := without(users, name); len(rest) == len(users) {
			err = noSuch("user", name)
		} else if !hasAdmin(rest) {
			err = errNoAdmin
		}
		return meta.User{Name: name}, meta.Remove, err
	})
}
