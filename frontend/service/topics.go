package service

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/api"
)

// FindTopic gives a topic as it is now, and never creates it.
func FindTopic(ctx context.Context, client *broker.Client, name string) (*index.Topic, error) {
	found, err := client.Topics(ctx, []broker.TopicRef{{Name: name}}, false)
	return only(name, found, Unavailable(err))
}

func (c *call) topic(name string) (*index.Topic, error) { return FindTopic(c.ctx, c.client, name) }

// only unpacks the broker's answer about one topic.
func only(name string, results []broker.TopicResult, err error) (*index.Topic, error) {
	if err != nil {
		return nil, err
	}
	return results[0].Topic, inTopic(name, results[0].Err)
}

func describe(t *index.Topic) *api.Topic {
	return &api.Topic{Name: t.Name, Id: base64.RawURLEncoding.EncodeToString(t.UUID[:]), PartitionCount: t.Partitions}
}

func (c *call) metadata(req *api.MetadataRequest, a *api.Answer) (err error) {
	resp := &api.MetadataResponse{ClusterId: c.client.ClusterID()}
	if len(req.GetTopics()) == 0 {
		resp.Topics, err = c.allTopics()
	} else {
		resp.Topics, err = c.namedTopics(req.GetTopics())
	}
	if err == nil {
		a.Response = &api.Answer_Metadata{Metadata: resp}
	}
	return err
}

func (c *call) allTopics() (topics []*api.Topic, err error) {
	all, err := c.client.AllTopics(c.ctx)
	for _, t := range all {
		topics = append(topics, describe(t))
	}
	return topics, Unavailable(err)
}

// namedTopics answers a repeated name once, or a small request could ask for a huge response.
func (c *call) namedTopics(names []string) (topics []*api.Topic, err error) {
	if err := checkCount("topics", len(names)); err != nil {
		return nil, err
	}
	var refs []broker.TopicRef
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		refs = append(refs, broker.TopicRef{Name: name})
	}
	found, err := c.client.Topics(c.ctx, refs, false)
	if err != nil {
		return nil, Unavailable(err)
	}
	var queries []broker.OffsetQuery
	for i, f := range found {
		if f.Err != nil {
			return nil, inTopic(refs[i].Name, f.Err)
		}
		topics = append(topics, describe(f.Topic))
		for number := range f.Topic.Partitions {
			p := partitionOf(f.Topic.Name, number)
			queries = append(queries, broker.OffsetQuery{Partition: p, Time: broker.Earliest}, broker.OffsetQuery{Partition: p, Time: broker.Latest, Committed: true})
		}
	}
	bounds, err := c.client.ListOffsets(c.ctx, queries)
	if err != nil {
		return nil, Unavailable(err)
	}
	for _, t := range topics {
		for number := range t.GetPartitionCount() {
			start, end := &bounds[0], &bounds[1]
			if err := cmp.Or(start.Err, end.Err); err != nil {
				return nil, inTopic(t.GetName(), err)
			}
			t.Partitions, bounds = append(t.Partitions, &api.Partition{Partition: &number, StartOffset: &start.Offset, EndOffset: &end.Offset}), bounds[2:]
		}
	}
	return topics, nil
}

func (c *call) createTopic(req *api.CreateTopicRequest, a *api.Answer) error {
	spec := broker.TopicSpec{Name: req.GetTopic(), Partitions: cmp.Or(req.GetPartitionCount(), broker.DefaultPartitions), Settings: req.GetConfigs()}
	made, err := c.client.CreateTopics(c.ctx, []broker.TopicSpec{spec}, false)
	t, err := only(spec.Name, made, UnknownOutcome(err))
	if err == nil {
		a.Response = &api.Answer_CreateTopic{CreateTopic: &api.CreateTopicResponse{Topic: describe(t)}}
	}
	return err
}

func (c *call) deleteTopic(req *api.DeleteTopicRequest, a *api.Answer) error {
	deleted, err := c.client.DeleteTopics(c.ctx, []broker.TopicRef{{Name: req.GetTopic()}})
	if _, err = only(req.GetTopic(), deleted, UnknownOutcome(err)); err == nil {
		a.Response = &api.Answer_DeleteTopic{DeleteTopic: new(api.DeleteTopicResponse)}
	}
	return err
}

func configsOf(t *index.Topic) []*api.Config {
	configs := make([]*api.Config, len(index.SettingSpecs))
	for i, spec := range index.SettingSpecs {
		value, set := t.Setting(spec)
		configs[i] = &api.Config{Name: spec.Name, Value: text(value), IsDefault: !set}
	}
	return configs
}

func (c *call) describeConfigs(req *api.DescribeConfigsRequest, a *api.Answer) error {
	found, err := c.client.TopicSettings(c.ctx, []broker.TopicRef{{Name: req.GetTopic()}})
	t, err := only(req.GetTopic(), found, Unavailable(err))
	if err == nil {
		a.Response = &api.Answer_DescribeConfigs{DescribeConfigs: &api.DescribeConfigsResponse{Configs: configsOf(t)}}
	}
	return err
}

func (c *call) alterConfigs(req *api.AlterConfigsRequest, a *api.Answer) error {
	alteration := broker.Alteration{Topic: req.GetTopic()}
	for _, name := range slices.Sorted(maps.Keys(req.GetSet())) {
		alteration.Changes = append(alteration.Changes, index.SettingChange{Op: index.SetValue, Name: name, Value: req.GetSet()[name]})
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(req.GetUnset()))) {
		if _, set := req.GetSet()[name]; set {
			return fmt.Errorf("%w: %.100q is in both set and unset", ErrInvalid, name)
		}
		alteration.Changes = append(alteration.Changes, index.SettingChange{Op: index.DeleteValue, Name: name})
	}
	altered, err := c.client.AlterTopics(c.ctx, []broker.Alteration{alteration}, false)
	t, err := only(req.GetTopic(), altered, UnknownOutcome(err))
	if err != nil {
		return err
	}
	resp := new(api.AlterConfigsResponse)
	if c.client.May(index.OpDescribeConfigs, broker.OfTopic(t.Name)) {
		resp.Configs = configsOf(t)
	}
	a.Response = &api.Answer_AlterConfigs{AlterConfigs: resp}
	return nil
}
