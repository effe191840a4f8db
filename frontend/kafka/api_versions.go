package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

const transactionFeature = "transaction.version"

// apiVersions answers ApiVersions from the version table.
//
//	v3 flexible, but for the response's header · v5 the client may say which cluster and broker it expects
func (c *call) apiVersions(req *kmsg.ApiVersionsRequest) (kmsg.Response, error) {
	var err error
	switch {
	case req.Version < 5:
	case (req.ClusterID == nil) != (req.NodeID < 0):
		err = errRequest
	case req.ClusterID != nil && *req.ClusterID != c.broker.ClusterID():
		err = errOtherCluster
	}
	return c.listAPIs(req.Version, err), nil
}

// unknownAPIVersionsVersion answers in v0, which every client can read, so that it can ask again.
func (c *call) unknownAPIVersionsVersion() kmsg.Response { return c.listAPIs(0, errVersion) }

func (c *call) listAPIs(version int16, err error) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.Version, resp.ErrorCode = version, c.code(err)
	for _, a := range c.apis {
		resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: int16(a.key), MinVersion: a.min, MaxVersion: a.max})
	}
	// Clients use KIP-890 only if this feature says that the whole cluster has it.
	resp.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: transactionFeature, MinVersion: 2, MaxVersion: 2}}
	resp.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: transactionFeature, MinVersionLevel: 2, MaxVersionLevel: 2}}
	resp.FinalizedFeaturesEpoch = 1
	return resp
}
