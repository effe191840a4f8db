package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These frontends have no users. Package test/access tries every version on one that has.

func checkDescribeACLs(c *client, v int16, _ topic) {
	req := &kmsg.DescribeACLsRequest{Version: v, ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1}
	hasCode(c.t, c.do(req).(*kmsg.DescribeACLsResponse).ErrorCode, kerr.SecurityDisabled)
}

func checkCreateACLs(c *client, v int16, in topic) {
	req := &kmsg.CreateACLsRequest{Version: v, Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: in.name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:a", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}}
	hasCode(c.t, c.do(req).(*kmsg.CreateACLsResponse).Results[0].ErrorCode, kerr.SecurityDisabled)
}

func checkDeleteACLs(c *client, v int16, _ topic) {
	req := &kmsg.DeleteACLsRequest{Version: v, Filters: []kmsg.DeleteACLsRequestFilter{{ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1}}}
	hasCode(c.t, c.do(req).(*kmsg.DeleteACLsResponse).Results[0].ErrorCode, kerr.SecurityDisabled)
}
