package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"varve/frontend/broker"
	"varve/index"
)

// denialCode gives the code for a missing permission, or nil for any other error.
func denialCode(err error) *kerr.Error {
	denial, denied := errors.AsType[*broker.Denial](err)
	if !denied {
		return nil
	}
	switch denial.Resource.Type {
	case index.TopicResource:
		return kerr.TopicAuthorizationFailed
	case index.GroupResource:
		return kerr.GroupAuthorizationFailed
	case index.TransactionResource:
		return kerr.TransactionalIDAuthorizationFailed
	default:
		return kerr.ClusterAuthorizationFailed
	}
}

// authorize is for what this package answers by itself, with no call to the broker
// that would judge it. An error closes the connection.
func (c *call) authorize(op index.Operation, r index.Resource) (refused, err error) {
	err = c.client.CatchUp(c.link.Context, op, r)
	return c.client.Authorize(op, r), err
}

const commonOperations = 1<<index.OpDescribe | 1<<index.OpDescribeConfigs | 1<<index.OpAlterConfigs

// reportedOperations is those that Kafka has for each type of resource.
var reportedOperations = map[index.ResourceType]index.Operations{
	index.ClusterResource: commonOperations | 1<<index.OpCreate | 1<<index.OpAlter | 1<<index.OpClusterAction | 1<<index.OpIdempotentWrite,
	index.TopicResource:   commonOperations | 1<<index.OpCreate | 1<<index.OpAlter | 1<<index.OpRead | 1<<index.OpWrite | 1<<index.OpDelete,
	index.GroupResource:   commonOperations | 1<<index.OpRead | 1<<index.OpDelete,
}

// operations fills a field of authorized operations.
func (c *call) operations(r index.Resource) int32 {
	return int32(c.client.Allowed(r) & reportedOperations[r.Type])
}

// clusterOperations tells nothing to a client that may not describe the cluster.
func (c *call) clusterOperations() (int32, error) {
	if refused, err := c.authorize(index.OpDescribe, broker.Cluster); refused != nil || err != nil {
		return 0, err
	}
	return c.operations(broker.Cluster), nil
}
