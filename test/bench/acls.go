package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	benchUser     = "bench"
	benchPassword = "a password for the benchmark"
	manyACLs      = 10_000
	aclRounds     = 5
)

// aclCost floods one broker in turn as its administrator, who is never judged,
// and as a user whom every one of many ACLs names.
func aclCost(s *session) error {
	passwordFile := filepath.Join(s.rig.Dir, "password")
	if err := os.WriteFile(passwordFile, []byte(benchPassword), 0o600); err != nil {
		return err
	}
	if err := s.serve(s.bucket, "--admin-password-file", passwordFile, "--merge-interval=1h"); err != nil {
		return err
	}
	logIn := func(user string) {
		s.broker.Options = []kgo.Opt{kgo.SASL(scram.Auth{User: user, Pass: benchPassword}.AsSha256Mechanism())}
	}
	logIn("admin")
	if err := errors.Join(s.createTopic(mainTopic), s.createACLs()); err != nil {
		return err
	}
	records, rates := s.records(0.25), map[string][]float64{}
	for turn := range 2 * aclRounds {
		user := []string{"admin", benchUser, benchUser, "admin"}[turn%4] // so that drift favours neither
		logIn(user)
		took, err := s.flood(records)
		if err != nil {
			return err
		}
		rates[user] = append(rates[user], megabytesPerSecond(records*recordSize, took))
	}
	median := func(user string) float64 { return slices.Sorted(slices.Values(rates[user]))[aclRounds/2] }
	s.report("acknowledged, with no check", median("admin"), "MB/s", noTarget)
	s.report("acknowledged, under 10,000 ACLs", median(benchUser), "MB/s", noTarget)
	s.report("  share of that with no check", 100*median(benchUser)/median("admin"), "%", atLeast(95))
	logIn(benchUser)
	return s.readBack(mainTopic)
}

func (s *session) createACLs() error {
	client, err := s.broker.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	made, err := admin.AlterUserSCRAMs(s.ctx, nil, []kadm.UpsertSCRAM{{User: benchUser, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: benchPassword}})
	if err = errors.Join(err, made.Error()); err != nil {
		return err
	}
	names := []string{mainTopic}
	for len(names) < manyACLs/2 {
		names = append(names, fmt.Sprintf("%x", len(names)))
	}
	for _, pattern := range []kadm.ACLPattern{kadm.ACLPatternLiteral, kadm.ACLPatternPrefixed} {
		results, err := admin.CreateACLs(s.ctx, kadm.NewACLs().Allow("User:"+benchUser).Topics(names...).ResourcePatternType(pattern).Operations(kadm.OpAll))
		for _, result := range results {
			err = errors.Join(err, result.Err)
		}
		if err != nil {
			return fmt.Errorf("create ACLs: %w", err)
		}
	}
	return nil
}
