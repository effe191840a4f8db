package kafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These run on a cluster without users. Package test/login tests logging in.

func checkSASLHandshake(c *client, v int16, _ topic) {
	resp := c.do(&kmsg.SASLHandshakeRequest{Version: v, Mechanism: "PLAIN"}).(*kmsg.SASLHandshakeResponse)
	hasCode(c.t, resp.ErrorCode, kerr.UnsupportedSaslMechanism)
	equal(c.t, "mechanisms in the clear", fmt.Sprint(resp.SupportedMechanisms), "[SCRAM-SHA-256 SCRAM-SHA-512]")
	c.expectClosed()
}

func checkSASLAuthenticate(c *client, v int16, _ topic) {
	hasCode(c.t, c.do(&kmsg.SASLAuthenticateRequest{Version: v}).(*kmsg.SASLAuthenticateResponse).ErrorCode, kerr.IllegalSaslState)
	c.expectClosed()
}

func checkDescribeUsers(c *client, v int16, _ topic) {
	req := &kmsg.DescribeUserSCRAMCredentialsRequest{Version: v, Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: "a"}, {Name: "b"}, {Name: "b"}}}
	results := c.do(req).(*kmsg.DescribeUserSCRAMCredentialsResponse).Results
	equal(c.t, "results", len(results), 2)
	hasCode(c.t, results[0].ErrorCode, kerr.ResourceNotFound)
	hasCode(c.t, results[1].ErrorCode, kerr.DuplicateResource)
}

func checkAlterUsers(c *client, v int16, _ topic) {
	req := &kmsg.AlterUserSCRAMCredentialsRequest{Version: v, Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
		{Name: "a", Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: make([]byte, 32)},
	}}
	hasCode(c.t, c.do(req).(*kmsg.AlterUserSCRAMCredentialsResponse).Results[0].ErrorCode, kerr.PolicyViolation)
}
