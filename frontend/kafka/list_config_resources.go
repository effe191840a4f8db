package kafka

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

// listConfigResources answers ListConfigResources with the topics and brokers.
//
//	v0 asks only for client metrics subscriptions · v1 chosen types, or all
func (c *call) listConfigResources(req *kmsg.ListConfigResourcesRequest) (kmsg.Response, error) {
	resp := &kmsg.ListConfigResourcesResponse{Version: req.Version}
	if refused, err := c.authorize(index.OpDescribeConfigs, broker.Cluster); refused != nil || err != nil {
		resp.ErrorCode = c.code(refused)
		return resp, err
	}
	for _, asked := range req.ResourceTypes {
		if kind := kmsg.ConfigResourceType(asked); kind != kmsg.ConfigResourceTypeTopic && kind != kmsg.ConfigResourceTypeBroker && !hasNoSettings(kind) {
			resp.ErrorCode = c.code(errVersion)
			return resp, nil
		}
	}
	wanted := func(kind kmsg.ConfigResourceType) bool {
		return req.Version > 0 && (len(req.ResourceTypes) == 0 || slices.Contains(req.ResourceTypes, int8(kind)))
	}
	add := func(kind kmsg.ConfigResourceType, name string) {
		resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
	}
	if wanted(kmsg.ConfigResourceTypeBroker) {
		for i := range c.advertise {
			add(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(nodeID(i))))
		}
	}
	if !wanted(kmsg.ConfigResourceTypeTopic) {
		return resp, nil
	}
	topics, err := c.client.AllTopics(c.link.Context)
	for _, t := range topics {
		add(kmsg.ConfigResourceTypeTopic, t.Name)
	}
	return resp, err
}
