package messaging

import (
	"errors"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/client"
)

// parseProperties reads flags of the form K=V or K:TYPE=V. A type is never
// guessed, since a selector tells the string "7" from the number.
func parseProperties(flags []string) (client.Properties, error) {
	properties := make(client.Properties)
	for _, flag := range flags {
		key, text, found := strings.Cut(flag, "=")
		name, kind, typed := strings.Cut(key, ":")
		if !found || name == "" {
			return nil, command.UsageErrorf("--property %q is not K=V or K:TYPE=V", flag)
		}
		if _, repeated := properties[name]; repeated {
			return nil, command.UsageErrorf("--property %q is given twice", name)
		}
		if !typed {
			kind = "string"
		}
		value, err := message.ParseValue(kind, text)
		if errors.As(err, new(*strconv.NumError)) {
			return nil, command.UsageErrorf("--property %q: %q is not a valid %s", name, text, kind)
		} else if err != nil {
			return nil, command.UsageErrorf("--property %q: the type %q is %w", name, kind, err)
		}
		properties[name] = value
	}
	return properties, nil
}
