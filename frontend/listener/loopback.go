package listener

import "net"

// OnLoopback reports whether the clients of l are on this machine, as far as a
// listener can tell. A connection from 127.0.0.1 to a wildcard does not count: it
// may be a sidecar's. Nor does any that starts with a PROXY header, whatever that says.
func OnLoopback(l net.Listener, proxyProtocol bool) bool {
	address, ok := l.Addr().(*net.TCPAddr)
	return ok && address.IP.IsLoopback() && !proxyProtocol
}
