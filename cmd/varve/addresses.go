package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"varve/frontend/kafka"
)

// balancerDelay is long enough for health checks that run every second or two.
const balancerDelay = 5 * time.Second

const needsAnonymous = "--allow-anonymous, with which anyone who can connect may read, write and delete every topic, " +
	"or authentication (" + adminPasswordVariable + ", or --authenticate on a cluster that has users)"

func resolve(flag, address string) (*net.TCPAddr, error) {
	address = strings.TrimSpace(address)
	if _, port, err := net.SplitHostPort(address); err != nil || port == "" {
		return nil, fmt.Errorf("--%s %q: want host:port, such as 127.0.0.1:9092", flag, address)
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--%s %s: %w", flag, address, err)
	}
	return resolved, nil
}

// A kafkaPlan is a Kafka listener that has not been bound yet.
type kafkaPlan struct {
	address   *net.TCPAddr
	advertise []kafka.Address // nil for the listener's own, whose port may be unknown so far
}

// planKafka pairs each --kafka-listen with its --advertise, and refuses one that
// would be unsafe or unusable. Nothing is bound until all have passed.
func (o *serveOptions) planKafka() (plans []kafkaPlan, err error) {
	if len(o.advertise) > len(o.kafkaListen) {
		return nil, fmt.Errorf("--advertise is given %d times for %d --kafka-listen; put one listener's addresses in one flag, with commas",
			len(o.advertise), len(o.kafkaListen))
	}
	plans = make([]kafkaPlan, len(o.kafkaListen))
	for i, typed := range o.kafkaListen {
		plan := &plans[i]
		if plan.address, err = resolve("kafka-listen", typed); err != nil {
			return nil, err
		}
		if i < len(o.advertise) {
			if plan.advertise, err = kafka.ParseAddresses(o.advertise[i]); err != nil {
				return nil, fmt.Errorf("--advertise: %w", err)
			}
		}
		if plan.address.IP.IsLoopback() {
			continue
		}
		var needs []string
		if plan.advertise == nil {
			needs = append(needs, "--advertise, the host:port that clients should connect to")
		}
		if !o.mayListenBeyondLoopback() {
			needs = append(needs, needsAnonymous)
		}
		if needs != nil {
			return nil, fmt.Errorf("--kafka-listen %s reaches beyond this machine, so it needs %s", typed, strings.Join(needs, "; and "))
		}
	}
	return plans, nil
}

// planNative is planKafka for --native-listen.
func (o *serveOptions) planNative() (*net.TCPAddr, error) {
	address, err := resolve("native-listen", o.nativeListen)
	if err == nil && !address.IP.IsLoopback() && !o.mayListenBeyondLoopback() {
		return nil, fmt.Errorf("--native-listen %s reaches beyond this machine, so it needs %s", o.nativeListen, needsAnonymous)
	}
	return address, err
}

// drainDelayFor assumes a balancer wherever clients come from other machines.
func (o *serveOptions) drainDelayFor(plans []kafkaPlan, native *net.TCPAddr) time.Duration {
	if o.flags.Changed("drain-delay") {
		return o.drainDelay
	}
	if !native.IP.IsLoopback() || slices.ContainsFunc(plans, func(p kafkaPlan) bool { return !p.address.IP.IsLoopback() }) {
		return balancerDelay
	}
	return 0
}

// peerAddress is where other frontends are told to find the peer listener.
func peerAddress(advertise string, listener *net.TCPAddr, localIPs func() ([]net.IP, error)) (string, error) {
	if advertise != "" {
		addresses, err := kafka.ParseAddresses(advertise)
		if err != nil || len(addresses) != 1 {
			return "", fmt.Errorf("--peer-advertise %q: want one host:port that other frontends can reach", advertise)
		}
		return addresses[0].String(), nil
	}
	if !listener.IP.IsUnspecified() {
		return listener.String(), nil
	}
	ips, err := localIPs()
	if err != nil {
		return "", fmt.Errorf("find a local address for peers, or set --peer-advertise: %w", err)
	}
	// A wildcard takes both families, and IPv4 is the likelier to be routed.
	for _, v4 := range []bool{true, false} {
		for _, ip := range ips {
			if ip.IsGlobalUnicast() && (ip.To4() != nil) == v4 {
				return (&net.TCPAddr{IP: ip, Port: listener.Port}).String(), nil
			}
		}
	}
	return "", errors.New("--peer-listen is a wildcard and this machine has no routable address; set --peer-advertise")
}

// interfaceIPs gives the addresses of the interfaces that lead somewhere.
func interfaceIPs() (ips []net.IP, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, candidate := range interfaces {
		if candidate.Flags&net.FlagRunning == 0 || candidate.Flags&net.FlagLoopback != 0 {
			continue
		}
		addresses, err := candidate.Addrs()
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			if network, ok := address.(*net.IPNet); ok {
				ips = append(ips, network.IP)
			}
		}
	}
	return ips, nil
}
