package locate

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"varve/storage/objstore/etcd"
)

const etcdPort = "2379"

var (
	errEtcdHosts = errors.New("it needs hosts with commas between them, as in etcd://host:2379,host:2379/prefix")

	hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9._-]{0,252}$`)
)

// parseEtcd reads what follows "etcd://". The hosts are cut off by hand, since
// a list of them is no URL.
func parseEtcd(rest string) (target, error) {
	if strings.Contains(rest, "@") {
		return target{}, errors.New("credentials do not belong in the URL; set VARVE_ETCD_USERNAME and VARVE_ETCD_PASSWORD")
	}
	hosts := rest
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		hosts = rest[:end]
	}
	var l etcd.Location
	for host := range strings.SplitSeq(hosts, ",") {
		endpoint, err := etcdEndpoint(strings.ToLower(strings.TrimSpace(host)))
		if err != nil {
			return target{}, err
		}
		l.Endpoints = append(l.Endpoints, endpoint)
	}
	slices.Sort(l.Endpoints)
	l.Endpoints = slices.Compact(l.Endpoints)

	u, err := parseURL("etcd://hosts" + rest[len(hosts):])
	if err != nil {
		return target{}, err
	}
	prefix, err := cleanPrefix(u.Path)
	if err != nil {
		return target{}, err
	}
	l.Prefix = "/" + prefix
	if err := readEtcdParameters(u, &l); err != nil {
		return target{}, err
	}
	return target{scheme: "etcd", etcd: l}, nil
}

func etcdEndpoint(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port, err = net.SplitHostPort(address + ":" + etcdPort)
	}
	number, portErr := strconv.ParseUint(port, 10, 16)
	_, notIP := netip.ParseAddr(host)
	if err != nil || portErr != nil || number == 0 || notIP != nil && !hostName.MatchString(host) {
		return "", errEtcdHosts
	}
	return net.JoinHostPort(host, port), nil
}

func readEtcdParameters(u *url.URL, l *etcd.Location) error {
	values, err := parameters(u, "tls", "ca", "cert", "key", "compact")
	if err != nil {
		return err
	}
	l.CA, l.Cert, l.Key = values["ca"], values["cert"], values["key"]
	if (l.Cert == "") != (l.Key == "") {
		return errors.New("cert and key go together")
	}
	hasFiles := l.CA != "" || l.Cert != ""
	if l.TLS, err = truth(values, "tls", hasFiles); err != nil {
		return err
	}
	if hasFiles && !l.TLS {
		return errors.New("ca, cert and key have no use with tls=false")
	}
	compact, err := truth(values, "compact", true)
	l.NoCompaction = !compact
	return err
}

// etcdString names the place, and leaves out how to get there.
func etcdString(l etcd.Location) string {
	path := url.URL{Path: strings.TrimSuffix(l.Prefix, "/")}
	return "etcd://" + strings.Join(l.Endpoints, ",") + path.EscapedPath()
}
