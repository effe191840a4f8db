package main

import (
	"errors"
	"fmt"
	"net"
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
	native      net.Listener
	http        net.Listener
	peer        net.Listener
	peerAddress string
	all         []net.Listener
}

// bind leaves what it bound for close, even if it fails.
func (s *sockets) bind(o *serveOptions, plans []kafkaPlan, native *net.TCPAddr) (err error) {
	for _, plan := range plans {
		socket := kafkaSocket{advertise: plan.advertise}
		if socket.Listener, err = s.listen("kafka-listen", plan.address); err != nil {
			return err
		}
		if socket.advertise == nil {
			own := socket.Addr().(*net.TCPAddr)
			socket.advertise = []kafka.Address{{Host: own.IP.String(), Port: int32(own.Port)}}
		}
		s.kafka = append(s.kafka, socket)
	}
	if s.native, err = s.listen("native-listen", native); err != nil {
		return err
	}
	if s.http, err = s.resolveAndListen("http-listen", o.httpListen); err != nil {
		return err
	}
	if o.readOnly {
		return nil
	}
	if s.peer, err = s.resolveAndListen("peer-listen", o.peerListen); err != nil {
		return err
	}
	s.peerAddress, err = peerAddress(o.peerAdvertise, s.peer.Addr().(*net.TCPAddr), interfaceIPs)
	return err
}

func (s *sockets) resolveAndListen(flag, typed string) (net.Listener, error) {
	address, err := resolve(flag, typed)
	if err != nil {
		return nil, err
	}
	return s.listen(flag, address)
}

func (s *sockets) listen(flag string, address *net.TCPAddr) (net.Listener, error) {
	l, err := net.ListenTCP("tcp", address)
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
