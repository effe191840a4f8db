package rig

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Balancer is HAProxy, running deploy/haproxy.cfg.
type Balancer struct {
	*Process
	Addrs      []string // each leads to every frontend
	NativeAddr string
	HTTPAddr   string
	statsAddr  string
}

func (r *Rig) newBalancer(addresses int) (*Balancer, error) {
	b := &Balancer{Addrs: make([]string, addresses)}
	wanted := []*string{&b.statsAddr, &b.NativeAddr, &b.HTTPAddr}
	for i := range b.Addrs {
		wanted = append(wanted, &b.Addrs[i])
	}
	return b, r.addrs(wanted...)
}

func (b *Balancer) start(r *Rig, members []*Member) error {
	haproxy, err := Tool("haproxy")
	if err != nil {
		return err
	}
	root, err := moduleRoot()
	if err != nil {
		return err
	}
	env := []string{"LB_KAFKA=" + strings.Join(b.Addrs, ","), "LB_STATS=" + b.statsAddr, "LB_NATIVE=" + b.NativeAddr, "LB_HTTP=" + b.HTTPAddr}
	for _, m := range members {
		_, httpPort, _ := net.SplitHostPort(m.HTTPAddr)
		env = append(env,
			fmt.Sprintf("FRONTEND_%d_KAFKA=%s", m.number, m.KafkaAddr),
			fmt.Sprintf("FRONTEND_%d_NATIVE=%s", m.number, m.NativeAddr),
			fmt.Sprintf("FRONTEND_%d_HTTP=%s", m.number, m.HTTPAddr),
			fmt.Sprintf("FRONTEND_%d_HTTP_PORT=%s", m.number, httpPort))
	}
	b.Process, err = r.Run(haproxy, []string{"-db", "-f", filepath.Join(root, "deploy", "haproxy.cfg")}, env)
	return err
}

// Traffic is the bytes that have crossed the balancer.
type Traffic struct{ FromClients, ToClients int64 }

// Traffic counts every closed connection in full; open ones may lag.
func (b *Balancer) Traffic() (t Traffic, err error) {
	stats, err := b.stats("FRONTEND")
	if err == nil {
		t.FromClients, err = strconv.ParseInt(stats["bin"], 10, 64)
	}
	if err == nil {
		t.ToClients, err = strconv.ParseInt(stats["bout"], 10, 64)
	}
	return t, err
}

// Uses reports whether the member passed its last check, and so gets new connections.
func (b *Balancer) Uses(m *Member) (bool, error) {
	stats, err := b.stats(m.String())
	return stats["status"] == "UP" && strings.HasSuffix(stats["check_status"], "L7OK"), err
}

// stats gives one row of the Kafka listener's statistics, by column.
func (b *Balancer) stats(row string) (map[string]string, error) {
	page, err := get("http://" + b.statsAddr + "/stats;csv")
	if err != nil {
		return nil, err
	}
	rows, err := csv.NewReader(bytes.NewReader(page)).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("read HAProxy's statistics: %w", err)
	}
	i := slices.IndexFunc(rows, func(r []string) bool { return len(r) > 1 && r[0] == "kafka" && r[1] == row })
	if i < 0 {
		return nil, fmt.Errorf("HAProxy's statistics have no row %s", row)
	}
	stats := make(map[string]string)
	for column, name := range rows[0] {
		stats[name] = rows[i][column]
	}
	return stats, nil
}
