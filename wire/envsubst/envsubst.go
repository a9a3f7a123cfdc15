// Package envsubst replaces ${NAME} in a value from a file with the environment
// variable of that name, so that the file need not hold a secret.
//
// What looks like a reference never passes as plain text, since that text would
// then be a password that anybody can guess. An error quotes no part of a value
// but a variable's name.
package envsubst

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// perUser begins a client ID that the broker completes with the user's name. It is no variable.
const perUser = "${u}"

var (
	// token matches an escape, a reference, or the start of a malformed reference.
	token = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\})?`)
	// placeholder matches a whole value in the form that we, a shell, Kubernetes or Windows would replace.
	placeholder = regexp.MustCompile(`^(?:\$\{[A-Za-z_]\w*\}|\$[A-Z][A-Z_]+|\$\([A-Z][A-Z0-9_]+\)|%[A-Z][A-Z_]+%)$`)

	errMalformed = errors.New("a variable is written ${NAME}, with letters, digits and _ only; write $${ for the text ${ itself")
)

// Expand replaces each ${NAME} with that variable, and each $${ with ${. A variable
// that is unset or empty is an error. A variable's value is not expanded again.
func Expand(text string) (string, error) {
	return ExpandQuoted(text, func(value string) string { return value })
}

// ExpandQuoted is Expand that passes each variable's value through quote.
func ExpandQuoted(text string, quote func(string) string) (string, error) {
	if IsPlaceholder(text) && !strings.HasPrefix(text, "${") {
		return "", errors.New("this looks like a variable, which is written ${NAME}; to mean that very text, put it in a variable")
	}
	var first error
	rest := strings.TrimPrefix(text, perUser)
	expanded := token.ReplaceAllStringFunc(rest, func(match string) string {
		name := strings.Trim(match, "${}")
		switch value := os.Getenv(name); {
		case match == "$${":
			return "${"
		case value != "":
			return quote(value)
		case first != nil:
		case name == "":
			first = errMalformed
		default:
			first = fmt.Errorf("the environment variable %s is not set, or is empty; write $${ for the text ${ itself", name)
		}
		return ""
	})
	if first != nil {
		return "", first
	}
	return text[:len(text)-len(rest)] + expanded, nil
}

// Escape returns what Expand turns into text, unless text is a placeholder without braces.
func Escape(text string) string {
	rest := strings.TrimPrefix(text, perUser)
	return text[:len(text)-len(rest)] + strings.ReplaceAll(rest, "${", "$${")
}

// IsPlaceholder reports whether all of text is a variable that some program should have replaced.
func IsPlaceholder(text string) bool { return placeholder.MatchString(text) }
