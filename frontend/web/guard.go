package web

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"varve/frontend/service"
)

var hostPattern = regexp.MustCompile(`^(\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*)$`)

// ParseHosts reads names parted by commas. "*.example.com" stands for every name
// below that one, and "*" for all. A port is ignored.
func ParseHosts(list string) (hosts []string, err error) {
	for typed := range strings.SplitSeq(list, ",") {
		switch host := hostOf(strings.TrimSpace(typed)); {
		case host == "" || isIP(host):
		case !hostPattern.MatchString(host) || strings.Contains(typed, "/"):
			return nil, fmt.Errorf("%q is not a host name; want one such as varve.example.com or *.example.com", typed)
		default:
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

func hostOf(authority string) string {
	if host, _, err := net.SplitHostPort(authority); err == nil {
		authority = host
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(authority, "[]"), "."))
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// isOurs admits every IP address: the check is against a page whose own name
// has been pointed at us, and an address cannot be.
func isOurs(host string, hosts []string) bool {
	return isIP(host) || host == "localhost" || slices.ContainsFunc(hosts, func(pattern string) bool {
		suffix, wild := strings.CutPrefix(pattern, "*")
		return pattern == host || wild && strings.HasSuffix(host, suffix)
	})
}

// guard keeps other sites' pages from using a browser to reach the listener.
func (s *Server) guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := hostOf(r.Host); !isOurs(host, s.cfg.Hosts) {
			s.fail(w, r, fmt.Errorf("%w: this server is not known as %.260q; add the name to --http-hosts", service.ErrForbidden, host))
		} else if err := origins.Check(r); err != nil {
			s.fail(w, r, fmt.Errorf("%w: %w", service.ErrForbidden, err))
		} else {
			next.ServeHTTP(w, r)
		}
	})
}
