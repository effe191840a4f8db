package rig

import "path/filepath"

// Etcd is a running single-member server.
type Etcd struct {
	*Process
	Addr string // for clients
}

// StartEtcd starts a server with default limits, unless flags change them.
func (r *Rig) StartEtcd(flags ...string) (*Etcd, error) {
	server, err := Tool("etcd")
	if err != nil {
		return nil, err
	}
	e, peer := new(Etcd), ""
	if err := r.addrs(&e.Addr, &peer); err != nil {
		return nil, err
	}
	e.Process, err = r.Run(server, append([]string{
		"--data-dir", filepath.Join(r.Dir, r.name("etcd-data")), "--log-level", "error",
		"--listen-client-urls", "http://" + e.Addr, "--advertise-client-urls", "http://" + e.Addr,
		"--listen-peer-urls", "http://" + peer, "--initial-advertise-peer-urls", "http://" + peer,
		"--initial-cluster", "default=http://" + peer,
		"--heartbeat-interval", "20", "--election-timeout", "100", // it elects itself sooner
	}, flags...), nil)
	if err != nil {
		return nil, err
	}
	return e, e.awaitOK("http://" + e.Addr + "/health")
}
