package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

// describeUserScramCredentials lists users, with their mechanisms and iterations.
func (c *call) describeUserScramCredentials(req *kmsg.DescribeUserSCRAMCredentialsRequest) (kmsg.Response, error) {
	var names []string
	times := map[string]int{}
	for _, u := range req.Users {
		if times[u.Name]++; times[u.Name] == 1 {
			names = append(names, u.Name)
		}
	}
	resp := &kmsg.DescribeUserSCRAMCredentialsResponse{Version: req.Version}
	users, refusal, err := c.client.DescribeUsers(c.link.Context, names)
	resp.ErrorCode, resp.ErrorMessage = c.explain(refusal)
	for _, u := range users {
		if times[u.Name] > 1 {
			u.Credentials, u.Err = nil, broker.ErrRepeatedCredential
		}
		result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: u.Name}
		result.ErrorCode, result.ErrorMessage = c.explain(u.Err)
		for _, info := range u.Credentials {
			result.CredentialInfos = append(result.CredentialInfos,
				kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(info.Hash), Iterations: info.Iterations})
		}
		resp.Results = append(resp.Results, result)
	}
	return resp, err
}

// alterUserScramCredentials sets and removes passwords. Unlike Kafka, it lets one
// request change both of a user's mechanisms.
func (c *call) alterUserScramCredentials(req *kmsg.AlterUserSCRAMCredentialsRequest) (kmsg.Response, error) {
	var changes []broker.CredentialChange
	for _, d := range req.Deletions {
		changes = append(changes, broker.CredentialChange{User: d.Name, Hash: index.Hash(d.Mechanism), Remove: true})
	}
	for _, u := range req.Upsertions {
		changes = append(changes, broker.CredentialChange{
			User: u.Name, Hash: index.Hash(u.Mechanism), Iterations: u.Iterations, Salt: u.Salt, SaltedPassword: u.SaltedPassword,
		})
	}
	resp := &kmsg.AlterUserSCRAMCredentialsResponse{Version: req.Version}
	users, err := c.client.AlterUsers(c.link.Context, changes)
	for _, u := range users {
		result := kmsg.AlterUserSCRAMCredentialsResponseResult{User: u.Name}
		result.ErrorCode, result.ErrorMessage = c.explain(u.Err)
		resp.Results = append(resp.Results, result)
	}
	return resp, err
}
