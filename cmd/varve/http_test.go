package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestHTTPBeyondLoopbackMustBeAskedFor(t *testing.T) {
	for args, want := range map[string]string{
		"--http-listen=:8092":                                  "--allow-anonymous",
		"--http-listen=:8092 --allow-anonymous":                "",
		"--http-listen=:8092 --http-probes-only":               "",
		"--http-hosts=https://a.example/":                      "is not a host name",
		"--http-hosts=A.example:80,*.b.example --http-hosts=c": "",
	} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		options := declareFlags(flags)
		if err := flags.Parse(append(strings.Fields(args), "--advertise=lb.example:9092")); err != nil {
			t.Fatal(err)
		}
		plans, err := options.planKafka()
		if err != nil {
			t.Fatal(err)
		}
		_, hosts, err := options.planHTTP(plans)
		if want == "" && !slices.Contains(hosts, "lb.example") || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s gave %q, %v", args, hosts, err)
		}
	}
}
