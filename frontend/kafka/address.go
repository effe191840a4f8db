package kafka

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Address is where clients are told to find a broker.
type Address struct {
	Host string
	Port int32
}

// String returns host:port.
func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

// ParseAddresses parses "host:port,host:port".
func ParseAddresses(list string) ([]Address, error) {
	var addresses []Address
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		a, err := parseAddress(item)
		if err != nil {
			return nil, fmt.Errorf("address %q: %w", item, err)
		}
		addresses = append(addresses, a)
	}
	if err := checkAddresses(addresses); err != nil {
		return nil, err
	}
	return addresses, nil
}

func parseAddress(s string) (Address, error) {
	// Kafka's advertised.listeners are written with this prefix.
	s = strings.TrimPrefix(strings.ToLower(strings.TrimSuffix(s, "/")), "plaintext://")
	host, port, err := net.SplitHostPort(s)
	if err != nil || host == "" || len(host) > 253 || strings.ContainsAny(host, "/@ \t") {
		return Address{}, errors.New("want host:port, such as kafka.example.com:9092")
	}
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
		return Address{}, errors.New("clients cannot connect to a wildcard; give a name or address that they can reach")
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 {
		return Address{}, fmt.Errorf("port %q is not from 1 to 65535", port)
	}
	return Address{Host: host, Port: int32(n)}, nil
}

func checkAddresses(addresses []Address) error {
	if len(addresses) == 0 {
		return errors.New("no address to advertise: want host:port, or several with commas")
	}
	for i, a := range addresses {
		if slices.Contains(addresses[:i], a) {
			return fmt.Errorf("address %s is given twice: clients break on two brokers at one address", a)
		}
	}
	return nil
}

// nodeID names the virtual broker at the i-th advertised address.
func nodeID(i int) int32 { return int32(i) + 1 }
