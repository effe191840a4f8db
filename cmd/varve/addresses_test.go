package main

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestClientListenersBeyondLoopback(t *testing.T) {
	const open = " --advertise=lb:1 --allow-anonymous"
	for args, want := range map[string]string{
		"": "127.0.0.1:9092 as []; drains for 0s",
		"--kafka-listen=[::1]:1 --drain-delay=1s":                             "[::1]:1 as []; drains for 1s",
		"--advertise=a:1,b:1":                                                 "as [a:1 b:1]; drains for 0s",
		"--native-listen=:1":                                                  "--native-listen :1 reaches beyond this machine, so it needs --allow-anonymous",
		"--native-listen=:1 --allow-anonymous":                                "drains for 5s",
		"--kafka-listen=0.0.0.0:1":                                            "needs --advertise",
		"--kafka-listen=:1 --allow-anonymous":                                 "needs --advertise",
		"--kafka-listen=:1 --advertise=lb:1":                                  "needs --allow-anonymous",
		"--kafka-listen=[::]:1 --advertise=lb:1":                              "needs --allow-anonymous",
		"--kafka-listen=192.0.2.1:1":                                          "; and --allow-anonymous",
		"--kafka-listen=:1" + open:                                            "as [lb:1]; drains for 5s",
		"--kafka-listen=:1 --drain-delay=0" + open:                            "drains for 0s",
		"--kafka-listen=127.0.0.1:1 --kafka-listen=:2" + open:                 "--kafka-listen :2 reaches beyond",
		"--kafka-listen=:1 --kafka-listen=:2" + open + " --advertise=inner:2": ":1 as [lb:1]; :2 as [inner:2]; drains for 5s",
	} {
		flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
		o := declareFlags(flags)
		if err := flags.Parse(strings.Fields(args)); err != nil {
			t.Fatal(err)
		}
		plans, err := o.planKafka()
		native, nativeErr := o.planNative()
		if nativeErr != nil {
			native, err = new(net.TCPAddr), nativeErr
		}
		got := ""
		for _, plan := range plans {
			got += fmt.Sprintf("%v as %v; ", plan.address, plan.advertise)
		}
		if got += fmt.Sprint("drains for ", o.drainDelayFor(plans, native)); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %q; want %q", args, got, want)
		}
	}
}

func TestPeersAreToldARoutableAddress(t *testing.T) {
	for _, c := range []struct{ advertise, listener, local, want string }{
		{"", "127.0.0.1", "192.0.2.1", "127.0.0.1:6092"},
		{"pod-1:7000", "::", "192.0.2.1", "pod-1:7000"},
		{"", "::", "fe80::1 169.254.0.2 2001:db8::1 10.0.0.7 172.17.0.1", "10.0.0.7:6092"},
		{"", "0.0.0.0", "fe80::1 2001:db8::1", "[2001:db8::1]:6092"},
		{"", "::", "127.0.0.1 fe80::1", "set --peer-advertise"},
	} {
		got, err := peerAddress(c.advertise, &net.TCPAddr{IP: net.ParseIP(c.listener), Port: 6092}, func() (ips []net.IP, _ error) {
			for _, ip := range strings.Fields(c.local) {
				ips = append(ips, net.ParseIP(ip))
			}
			return ips, nil
		})
		if got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v gave %q, %v", c, got, err)
		}
	}
}

func TestHealthReachesAWildcardOnLoopback(t *testing.T) {
	for typed, want := range map[string]string{":1": "127.0.0.1:1", "[::]:1": "127.0.0.1:1", "192.0.2.1:1": "192.0.2.1:1"} {
		if address, err := resolve("http-listen", typed); err != nil || dialable(*address) != want {
			t.Errorf("%q gave %v, %v", typed, address, err)
		}
	}
}
