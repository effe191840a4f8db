package main

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	"varve/frontend/kafka"
)

// A kafkaSocket is a listener with the addresses that its clients are told.
type kafkaSocket struct {
	net.Listener
	advertise []kafka.Address
}

// sockets are bound before the slow part of start-up, so that a taken port is
// reported at once and early clients queue instead of being refused.
type sockets struct {
	kafka       []kafkaSocket
	http        net.Listener
	peer        net.Listener
	peerAddress string
	all         []net.Listener
}

// bind leaves what it bound for close, even if it fails.
func (s *sockets) bind(o *serveOptions) (err error) {
	if len(o.advertise) > len(o.kafkaListen) {
		return fmt.Errorf("--advertise is given %d times for %d --kafka-listen; put one listener's addresses in one flag, with commas",
			len(o.advertise), len(o.kafkaListen))
	}
	for i, address := range o.kafkaListen {
		var socket kafkaSocket
		if socket.Listener, err = s.listen("kafka-listen", address); err != nil {
			return err
		}
		advertise := socket.Addr().String()
		if i < len(o.advertise) {
			advertise = o.advertise[i]
		} else if !socket.Addr().(*net.TCPAddr).IP.IsLoopback() {
			return fmt.Errorf("--kafka-listen %s reaches beyond this machine, so it needs --advertise: the host:port that clients should connect to", address)
		}
		if socket.advertise, err = kafka.ParseAddresses(advertise); err != nil {
			return fmt.Errorf("--advertise: %w", err)
		}
		s.kafka = append(s.kafka, socket)
	}
	if s.http, err = s.listen("http-listen", o.httpListen); err != nil {
		return err
	}
	if s.peer, err = s.listen("peer-listen", o.peerListen); err != nil {
		return err
	}
	s.peerAddress, err = peerAddress(o.peerAdvertise, s.peer.Addr().(*net.TCPAddr))
	return err
}

// peerAddress is where other frontends are told to find the peer listener.
func peerAddress(advertise string, listener *net.TCPAddr) (string, error) {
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
	local, err := net.InterfaceAddrs()
	if err != nil {
		return "", fmt.Errorf("find a local address for peers, or set --peer-advertise: %w", err)
	}
	for _, address := range local {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			return (&net.TCPAddr{IP: network.IP, Port: listener.Port}).String(), nil
		}
	}
	return "", errors.New("--peer-listen is a wildcard and this machine has no routable address; set --peer-advertise")
}

func (s *sockets) listen(flag, address string) (net.Listener, error) {
	address = strings.TrimSpace(address)
	if _, port, err := net.SplitHostPort(address); err != nil || port == "" {
		return nil, fmt.Errorf("--%s %q: want host:port, such as 127.0.0.1:9092", flag, address)
	}
	l, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("--%s %s: the address is already in use; stop what is listening there, or choose another port", flag, address)
	} else if err != nil {
		return nil, fmt.Errorf("--%s %s: %w", flag, address, err)
	}
	s.all = append(s.all, l)
	return l, nil
}

func (s *sockets) close() {
	for _, l := range s.all {
		_ = l.Close() // its server may have closed it already
	}
}
