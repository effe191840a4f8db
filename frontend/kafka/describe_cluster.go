package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// The kinds of endpoint that a client may expect to have reached.
const (
	brokerEndpoint     = 1
	controllerEndpoint = 2
)

// describeCluster answers DescribeCluster with the brokers that Metadata shows.
//
//	v1 endpoint type · v2 fenced brokers
func (c *call) describeCluster(req *kmsg.DescribeClusterRequest) (_ kmsg.Response, err error) {
	resp := req.ResponseKind().(*kmsg.DescribeClusterResponse)
	switch req.EndpointType {
	case brokerEndpoint:
		resp.ClusterID, resp.ControllerID = c.broker.ClusterID(), nodeID(0)
		for i, a := range c.advertise {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: nodeID(i), Host: a.Host, Port: a.Port})
		}
		if req.IncludeClusterAuthorizedOperations {
			resp.ClusterAuthorizedOperations, err = c.clusterOperations()
		}
	case controllerEndpoint:
		resp.ErrorCode, resp.ErrorMessage = c.explain(errNoController)
	default:
		resp.ErrorCode, resp.ErrorMessage = c.explain(errEndpointType)
	}
	return resp, err
}
