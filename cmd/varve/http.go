package main

import (
	"fmt"
	"net"
	"os"
	"strings"

	"varve/frontend/web"
)

// planHTTP is planKafka for --http-listen. It gives the names that the listener answers to.
func (o *serveOptions) planHTTP(plans []kafkaPlan) (address *net.TCPAddr, hosts []string, err error) {
	if address, err = resolve("http-listen", o.httpListen); err != nil {
		return nil, nil, err
	}
	if !address.IP.IsLoopback() && !o.mayListenBeyondLoopback() && !o.httpProbesOnly {
		return nil, nil, fmt.Errorf("--http-listen %s reaches beyond this machine, so it needs %s; or else --http-probes-only", o.httpListen, needsAnonymous)
	}
	if hosts, err = web.ParseHosts(strings.Join(o.httpHosts, ",")); err != nil {
		return nil, nil, fmt.Errorf("--http-hosts: %w", err)
	}
	machine, _ := os.Hostname() // without one, there is a name fewer
	own := []string{machine, o.httpListen}
	for _, plan := range plans {
		for _, advertised := range plan.advertise {
			own = append(own, advertised.Host)
		}
	}
	for _, name := range own {
		parsed, _ := web.ParseHosts(name) // what is not a name cannot be a Host
		hosts = append(hosts, parsed...)
	}
	return address, hosts, nil
}
