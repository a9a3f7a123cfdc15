package input

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/envsubst"
)

// PasswordFile returns the first line of a file.
func PasswordFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // nothing was written
	line, err := NewLineReader(file, 16<<10).Next()
	if errors.Is(err, io.EOF) {
		return "", fmt.Errorf("%s is empty", path)
	}
	if err == nil && len(line) == 0 {
		return "", fmt.Errorf("the first line of %s is empty, and the password must be there", path)
	}
	return string(line), err
}

// NewPasswordFile is PasswordFile for a password that the cluster is to store.
func NewPasswordFile(path string) (string, error) {
	password, err := PasswordFile(path)
	return password, cmp.Or(err, checkNewPassword(path, password))
}

// NewPassword prompts on a terminal, and else reads the first line of standard input.
// A password is never an argument, which other users of the machine can read.
func NewPassword(cmd *cobra.Command, user string) (string, error) {
	if in, ok := cmd.InOrStdin().(*os.File); ok && output.IsTerminal(in) {
		first, err := promptHidden(cmd, in, "New password for "+output.Printable(user)+": ")
		if err != nil {
			return "", err
		}
		if second, err := promptHidden(cmd, in, "The same again: "); err != nil || first != second || first == "" {
			return "", errors.Join(errors.New("nothing was done: the two are empty or differ"), err)
		}
		return first, nil
	}
	line, err := NewLineReader(cmd.InOrStdin(), auth.MaxPasswordSize).Next()
	if errors.Is(err, io.EOF) || err == nil && len(line) == 0 {
		return "", errors.New("standard input has no password")
	}
	return string(line), cmp.Or(err, checkNewPassword("standard input", string(line)))
}

// checkNewPassword refuses a line that its writer probably did not mean as the password.
func checkNewPassword(source, password string) error {
	switch {
	case envsubst.IsPlaceholder(password):
		return fmt.Errorf("%s holds a variable's name, which is not replaced there; give the password itself", source)
	case !utf8.ValidString(password):
		return fmt.Errorf("the password in %s is not UTF-8; convert it", source)
	case password != strings.TrimSpace(password):
		return fmt.Errorf("the password in %s begins or ends with a space; remove that", source)
	}
	return nil
}

// promptHidden reads a line without echo. It restores the terminal even after Ctrl-C.
func promptHidden(cmd *cobra.Command, in *os.File, prompt string) (string, error) {
	before, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(in.Fd()), before) }() // fails only if the terminal has gone
	text, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{in, cmd.ErrOrStderr()}, "").ReadPassword(prompt)
	if errors.Is(err, io.EOF) {
		err = command.ErrInterrupted
	}
	return text, err
}
