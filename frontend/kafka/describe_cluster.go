package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// The kinds of endpoint that a client may expect to have reached.
const (
	brokerEndpoint     = 1
	controllerEndpoint = 2
)

// Every client may do everything: these are all the operations that Kafka has
// for each kind of resource.
const (
	commonOperations = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
	clusterOperations = commonOperations | 1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationIdempotentWrite
	topicOperations   = commonOperations | 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationDelete
	groupOperations   = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDescribe | 1<<kmsg.ACLOperationDelete |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
)

// describeCluster answers DescribeCluster with the brokers that Metadata shows.
//
//	v1 endpoint type · v2 fenced brokers
func (c *call) describeCluster(req *kmsg.DescribeClusterRequest) (kmsg.Response, error) {
	resp := req.ResponseKind().(*kmsg.DescribeClusterResponse)
	switch req.EndpointType {
	case brokerEndpoint:
		resp.ClusterID, resp.ControllerID = c.broker.ClusterID(), nodeID(0)
		for i, a := range c.advertise {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: nodeID(i), Host: a.Host, Port: a.Port})
		}
		if req.IncludeClusterAuthorizedOperations {
			resp.ClusterAuthorizedOperations = clusterOperations
		}
	case controllerEndpoint:
		resp.ErrorCode, resp.ErrorMessage = c.explain(errNoController)
	default:
		resp.ErrorCode, resp.ErrorMessage = c.explain(errEndpointType)
	}
	return resp, nil
}
