package listen

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/quoratemq/quorate/wire/body"
)

const (
	// propertyPrefix is what keeps a property from being PATH, LD_PRELOAD or any
	// other variable that a program obeys.
	propertyPrefix     = "JMS_PROPERTY_"
	propertiesVariable = "JMS_PROPERTIES"
	// maxVariableSize is Linux's limit on one NAME=VALUE.
	maxVariableSize = 128<<10 - 1
	// outputGrace is how long a command's children may hold its output open after it has ended.
	outputGrace = 5 * time.Second
)

// execute runs the operator's command line, into which nothing of the message goes.
func (h handler) execute(ctx context.Context, in handlerInput, out *boundedOutput) error {
	variables, err := in.variables()
	if err != nil {
		return err
	}
	ctx, kill := context.WithCancelCause(ctx)
	defer kill(nil)
	out.onFull = kill

	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", h.spec.exec)
	cmd.Dir, cmd.WaitDelay = h.spec.dir, outputGrace
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(in.body), out, h.stderr
	// An inherited property would look like one of this message.
	inherited := slices.DeleteFunc(cmd.Environ(), func(pair string) bool { return strings.HasPrefix(pair, propertyPrefix) })
	cmd.Env = slices.Concat(inherited, variables)
	// In a group of its own it does not get the terminal's Ctrl-C, and can be killed with its children.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error {
		if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL); !errors.Is(err, syscall.ESRCH) {
			return err
		}
		return os.ErrProcessDone
	}
	err = cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) && ctx.Err() == nil {
		return nil
	}
	return cmp.Or(context.Cause(ctx), fmt.Errorf("the command: %w", err))
}

var variableName = regexp.MustCompile(`^\w+$`)

// variables sets every header, even an empty one. A property that no variable can
// hold exactly is only in JMS_PROPERTIES.
func (in handlerInput) variables() ([]string, error) {
	all := body.PropertiesJSON(in.properties)
	variables := []string{propertiesVariable + "=" + string(all)}
	if len(variables[0]) > maxVariableSize {
		return nil, fmt.Errorf("the properties take %d bytes as JSON, and a variable holds %d", len(all), maxVariableSize)
	}
	for _, header := range slices.Concat(in.headers, []messageHeader{{"JMS-Content-Type", in.contentType}}) {
		name := strings.ToUpper(strings.ReplaceAll(header.name, "-", "_"))
		variables = append(variables, name+"="+strings.ReplaceAll(header.value, "\x00", "\uFFFD"))
	}
	for name, value := range in.properties {
		if text := value.String(); variableName.MatchString(name) && !strings.Contains(text, "\x00") {
			variables = append(variables, propertyPrefix+name+"="+text)
		}
	}
	return variables, nil
}
