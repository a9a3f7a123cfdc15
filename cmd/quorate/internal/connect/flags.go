package connect

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/wire/client"
)

const (
	AddressVariable        = "QUORATE_ADDRESS"
	UserVariable           = "QUORATE_USER"
	PasswordVariable       = "QUORATE_PASSWORD"
	authorityVariable      = "QUORATE_TLS_CA"
	connectionFileVariable = "QUORATE_CONNECTION_FILE"
	defaultAddress         = "localhost:7676"
)

// Flags is the --address of a client command, and the flags that say how to
// connect there. Flags override variables, which override the connection file.
type Flags struct {
	given                       string
	user, passwordFile          string
	authority, certificate, key string
	properties                  []string
	propertiesFile              string

	password *string // once read, since the file may be a pipe
}

func (a *Flags) Register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&a.given, "address", "",
		"`LIST` of nodes, as in imqAddressList (default: $"+AddressVariable+", else "+defaultAddress+")")
	flags.StringVar(&a.user, "user", "", "log in as `NAME` (default: $"+UserVariable+", else guest)")
	flags.StringVar(&a.passwordFile, "password-file", "", "read that user's password from `FILE` (default: take $"+PasswordVariable+")")
	flags.StringVar(&a.authority, "tls-ca", "", "trust only the authorities in this PEM `FILE` (default: $"+authorityVariable+", else the system's)")
	flags.StringVar(&a.certificate, "tls-cert", "", "present the client certificate in this PEM `FILE`")
	flags.StringVar(&a.key, "tls-key", "", "the PEM `FILE` with its key, unless that is in the same file")
	flags.StringArrayVar(&a.properties, "connection", nil, "set an OpenMQ connection property `NAME=VALUE` (repeatable)")
	flags.StringVar(&a.propertiesFile, "connection-file", "", "read such properties from a .properties `FILE` (default: $"+connectionFileVariable+")")
}

// Options returns the arguments for client.Dial. The list is empty unless
// --address gave it, and the options then supply it.
func (a *Flags) Options() (list string, options []client.Option, err error) {
	if _, err := client.ParseAddressList(a.given); err != nil {
		return "", nil, command.UsageErrorf("--address: %w", err)
	}
	if _, err := client.ParseAddressList(os.Getenv(AddressVariable)); err != nil && a.given == "" {
		return "", nil, fmt.Errorf("%s: %w", AddressVariable, err)
	}
	if path := cmp.Or(a.propertiesFile, os.Getenv(connectionFileVariable)); path != "" {
		options = append(options, client.WithPropertiesFile(path))
	}
	flagged, err := a.flaggedProperties()
	if err != nil {
		return "", nil, err
	}
	options = append(options, client.WithProperties(a.variableProperties()), client.WithProperties(flagged))
	if a.certificate != "" || a.key != "" {
		if a.certificate == "" {
			return "", nil, command.UsageErrorf("--tls-key needs --tls-cert")
		}
		pair, err := tls.LoadX509KeyPair(a.certificate, cmp.Or(a.key, a.certificate))
		if err != nil {
			return "", nil, fmt.Errorf("--tls-cert: %w", err)
		}
		options = append(options, client.WithKeyStore("", ""), client.WithTLS(&tls.Config{Certificates: []tls.Certificate{pair}}))
	}
	return a.given, options, nil
}

func (a *Flags) variableProperties() map[string]string {
	properties := make(map[string]string)
	for variable, name := range map[string]string{
		AddressVariable: "imqAddressList", UserVariable: "imqDefaultUsername",
		PasswordVariable: "imqDefaultPassword", authorityVariable: "javax.net.ssl.trustStore",
	} {
		if value := os.Getenv(variable); value != "" && (variable != AddressVariable || a.given == "") {
			properties[name] = value
		}
	}
	return properties
}

func (a *Flags) flaggedProperties() (map[string]string, error) {
	properties := make(map[string]string)
	for _, flag := range a.properties {
		name, value, found := strings.Cut(flag, "=")
		if !found {
			return nil, command.UsageErrorf("--connection %q is not NAME=VALUE", flag)
		}
		properties[name] = value
		// An option is checked here in the company of none, so files and combinations wait.
		if _, err := client.ResolveSettings("", client.WithProperties(map[string]string{name: value}),
			client.WithKeyStore("", ""), client.WithTrustStore("", "")); err != nil {
			return nil, command.UsageErrorf("--connection: %w", err)
		}
	}
	if a.user != "" {
		properties["imqDefaultUsername"] = a.user
	}
	if a.authority != "" {
		properties["javax.net.ssl.trustStore"] = a.authority
	}
	if a.passwordFile != "" && a.password == nil {
		password, err := input.PasswordFile(a.passwordFile)
		if err != nil {
			return nil, fmt.Errorf("--password-file: %w", err)
		}
		a.password = &password
	}
	if a.password != nil {
		properties["imqDefaultPassword"] = *a.password
	}
	return properties, nil
}

// settings returns what the flags, variables and files amount to.
func (a *Flags) settings() (client.Settings, error) {
	list, options, err := a.Options()
	if err != nil {
		return client.Settings{}, err
	}
	return client.ResolveSettings(list, options...)
}
