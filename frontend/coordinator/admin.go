package coordinator

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/index"
)

func (t *term) list(req *kmsg.ListGroupsRequest) (kmsg.Response, error) {
	passes := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(strings.TrimSpace(f), value) })
	}
	t.mu.Lock()
	names := slices.AppendSeq(t.Index.GroupNames(), maps.Keys(t.groups))
	t.mu.Unlock()
	slices.Sort(names)

	reply := new(kmsg.ListGroupsResponse)
	for _, name := range slices.Compact(names) {
		if err := t.with(name, func(g *live) {
			if row := g.Listing(); g.exists && passes(req.StatesFilter, row.GroupState) && passes(req.TypesFilter, row.GroupType) {
				reply.Groups = append(reply.Groups, row)
			}
		}); err != nil {
			return nil, err
		}
	}
	return reply, nil
}

// distinct keeps a short request from having a large group described many times.
func distinct(names []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

func (t *term) describeClassic(req *kmsg.DescribeGroupsRequest) (kmsg.Response, error) {
	reply := new(kmsg.DescribeGroupsResponse)
	for _, name := range distinct(req.Groups) {
		if err := t.with(name, func(g *live) {
			row, isClassic := g.DescribeClassic()
			if !g.exists || !isClassic {
				row = kmsg.NewDescribeGroupsResponseGroup()
				if row.Group, row.State = name, "Dead"; req.Version >= 6 {
					row.ErrorCode, row.ErrorMessage = kerr.GroupIDNotFound.Code, new("there is no such classic group")
				}
			}
			reply.Groups = append(reply.Groups, row)
		}); err != nil {
			return nil, err
		}
	}
	return reply, nil
}

func (t *term) describeConsumer(req *kmsg.ConsumerGroupDescribeRequest) (kmsg.Response, error) {
	reply := new(kmsg.ConsumerGroupDescribeResponse)
	for _, name := range distinct(req.Groups) {
		if err := t.with(name, func(g *live) {
			row, isConsumer := g.DescribeConsumer(t.Index.Catalog())
			if !g.exists || !isConsumer {
				row = kmsg.NewConsumerGroupDescribeResponseGroup()
				row.Group, row.ErrorCode, row.ErrorMessage = name, kerr.GroupIDNotFound.Code, new("there is no such group of the consumer protocol")
			}
			if !validName(name) {
				row.ErrorCode, row.ErrorMessage = kerr.InvalidGroupID.Code, nil
			}
			reply.Groups = append(reply.Groups, row)
		}); err != nil {
			return nil, err
		}
	}
	return reply, nil
}

func (t *term) deleteGroups(ctx context.Context, req *kmsg.DeleteGroupsRequest) (kmsg.Response, error) {
	reply := new(kmsg.DeleteGroupsResponse)
	var last *index.Pending[*index.Outcome]
	for _, name := range req.Groups {
		if err := t.with(name, func(g *live) {
			row := kmsg.DeleteGroupsResponseGroup{Group: name}
			switch {
			case !g.exists:
				row.ErrorCode = kerr.GroupIDNotFound.Code
			case !g.Empty():
				row.ErrorCode = kerr.NonEmptyGroup.Code
			default:
				t.submit(g, &index.DeleteGroup{Name: index.Name(name)})
				g.exists, last = false, g.saving
			}
			reply.Groups = append(reply.Groups, row)
		}); err != nil {
			return nil, err
		}
	}
	_, err := t.durable(ctx, last)
	return reply, err
}

// deleteOffsets spares the topics that the group's members read.
func (t *term) deleteOffsets(ctx context.Context, req *kmsg.OffsetDeleteRequest) (kmsg.Response, error) {
	reply := new(kmsg.OffsetDeleteResponse)
	var last *index.Pending[*index.Outcome]
	if err := t.with(req.Group, func(g *live) {
		reads, known := g.Subscribed()
		switch {
		case !validName(req.Group):
			reply.ErrorCode = kerr.InvalidGroupID.Code
		case !g.exists:
			reply.ErrorCode = kerr.GroupIDNotFound.Code
		case !known:
			reply.ErrorCode = kerr.NonEmptyGroup.Code
		default:
			t.dropOffsets(g, t.chooseOffsets(req, reply, reads), math.MaxInt64)
			last = g.saving
		}
	}); err != nil {
		return nil, err
	}
	_, err := t.durable(ctx, last)
	return reply, err
}

// chooseOffsets answers each partition of a request, and gives those to drop.
func (t *term) chooseOffsets(req *kmsg.OffsetDeleteRequest, reply *kmsg.OffsetDeleteResponse, reads func(string) bool) (doomed []index.Partition) {
	for _, wanted := range req.Topics {
		topic, answered := t.Index.Catalog().Topic(wanted.Topic), kmsg.OffsetDeleteResponseTopic{Topic: wanted.Topic}
		for _, p := range wanted.Partitions {
			row := kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition}
			switch {
			case topic == nil || p.Partition < 0 || p.Partition >= topic.Partitions:
				row.ErrorCode = kerr.UnknownTopicOrPartition.Code
			case reads(topic.Name):
				row.ErrorCode = kerr.GroupSubscribedToTopic.Code
			default:
				doomed = append(doomed, topic.Partition(p.Partition))
			}
			answered.Partitions = append(answered.Partitions, row)
		}
		reply.Topics = append(reply.Topics, answered)
	}
	return doomed
}

func (t *term) dropOffsets(g *live, partitions []index.Partition, before int64) {
	for some := range slices.Chunk(partitions, index.MaxCuts) {
		t.submit(g, &index.DropOffsets{Group: index.Name(g.name), Before: before, Partitions: some})
	}
}
