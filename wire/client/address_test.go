package client_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/wire/client"
)

func TestParseAddressList(t *testing.T) {
	for list, want := range map[string]string{
		"":                               "[mq://localhost:7676/jms]",
		"mq://":                          "[mq://localhost:7676/jms]",
		"1012":                           "[mq://localhost:1012/jms]",
		":1012":                          "[mq://localhost:1012/jms]",
		"a, b:1  MQ://C.example/,,":      "[mq://a:7676/jms mq://b:1/jms mq://c.example:7676/jms]",
		"mqtcp://10.0.0.1:9/JMS":         "[mqtcp://10.0.0.1:9/jms]",
		"[::1] [::1]:5/other":            "[mq://[::1]:7676/jms mq://[::1]:5/other]",
		"a/SSLJMS MQ+SSL://b":            "[mq://a:7676/ssljms mq+ssl://b:7676/jms]",
		"mqssl://a:1?ishosttrusted=TRUE": "[mqssl://a:1/ssljms?isHostTrusted=true]",
		"http://a HTTPS://b/My/Path?X=y": "[http://a:80/imqhttp/tunnel https://b:443/My/Path?X=y]",
		"mqws://a mqwss://b:1":           "[mqws://a:7676/wsjms mqwss://b:1/wssjms]",
	} {
		equal(t, list, fmt.Sprint(must(client.ParseAddressList(list))), want)
	}
	for list, want := range map[string]string{
		"a,amqp://b:1":       `"amqp://b:1": the scheme "amqp" is not one of`,
		"mqtcp://a:1/ssljms": "needs TLS",
		"mqssl://a":          "needs a port",
		"http://a/%zz":       "not that of a URL",
		"a/j*s":              "not the name of a service",
		"mqtcp://a":          "needs a port",
		"a:65536":            "not a number from 1 to 65535",
		"::1":                "needs brackets",
		"[::1":               "expected [IPv6 address]:port",
		"user@host":          "not the name of a host",
		"a/jms?x=y":          "neither isHostTrusted=true",
	} {
		_, err := client.ParseAddressList(list)
		if wantError(t, err, client.ErrInvalid); !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, want %q", list, err, want)
		}
	}
}

func FuzzParseAddressList(f *testing.F) {
	f.Add("a, b:1 mqtcp://[::1]:9/jms 1012 https://h/a/b?c=d mqssl://h:1/ssljms?isHostTrusted=true")
	f.Fuzz(func(t *testing.T, list string) {
		allocation.Bound(t, allocation.Usual)
		addresses, _ := client.ParseAddressList(list)
		for _, a := range addresses {
			if again, err := client.ParseAddressList(a.String()); err != nil || !slices.Equal(again, []client.Address{a}) {
				t.Fatalf("%v became %v, %v", a, again, err)
			}
		}
	})
}
