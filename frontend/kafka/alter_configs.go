package kafka

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

// resource names something that has settings.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

// guard is what ACLs call the resource.
func (r resource) guard() index.Resource {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		return broker.OfTopic(r.name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return broker.OfGroup(r.name)
	default:
		return broker.Cluster
	}
}

// configEdit is what either of the two altering APIs asks of one resource.
type configEdit struct {
	resource
	changes []configChange
}

type configChange = kmsg.IncrementalAlterConfigsRequestResourceConfig

// alterConfigs answers AlterConfigs, which replaces all of a topic's settings.
//
//	v2 flexible
func (c *call) alterConfigs(req *kmsg.AlterConfigsRequest) (kmsg.Response, error) {
	edits := make([]configEdit, len(req.Resources))
	for i, r := range req.Resources {
		edits[i].resource = resource{r.ResourceType, r.ResourceName}
		for _, set := range r.Configs {
			edits[i].changes = append(edits[i].changes, configChange{Op: kmsg.IncrementalAlterConfigOpSet, Name: set.Name, Value: set.Value})
		}
	}
	answers, err := c.alter(edits, true, req.ValidateOnly)
	return &kmsg.AlterConfigsResponse{Version: req.Version, Resources: answers}, err
}

// incrementalAlterConfigs answers IncrementalAlterConfigs.
//
//	v1 flexible
func (c *call) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest) (kmsg.Response, error) {
	var edits []configEdit
	for _, r := range req.Resources {
		edits = append(edits, configEdit{resource{r.ResourceType, r.ResourceName}, r.Configs})
	}
	answers, err := c.alter(edits, false, req.ValidateOnly)
	resp := &kmsg.IncrementalAlterConfigsResponse{Version: req.Version}
	for _, a := range answers {
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource(a))
	}
	return resp, err
}

func (c *call) alter(edits []configEdit, reset, dryRun bool) ([]kmsg.AlterConfigsResponseResource, error) {
	mentions := map[resource]int{}
	for _, e := range edits {
		mentions[e.resource]++
	}
	answers := make([]kmsg.AlterConfigsResponseResource, len(edits))
	var alterations []broker.Alteration
	var slots []int
	for i, e := range edits {
		changes, err := e.translate()
		if err != nil { // The broker will not get to judge it.
			err = cmp.Or(c.client.Authorize(index.OpAlterConfigs, e.guard()), err)
		}
		if mentions[e.resource] > 1 {
			err = fmt.Errorf("%w: the resource is named twice", errRequest)
		}
		answers[i].ResourceType, answers[i].ResourceName = e.kind, e.name
		if answers[i].ErrorCode, answers[i].ErrorMessage = c.explain(err); err == nil {
			alterations, slots = append(alterations, broker.Alteration{Topic: e.name, Reset: reset, Changes: changes}), append(slots, i)
		}
	}
	results, err := c.client.AlterTopics(c.link.Context, alterations, dryRun)
	for i, result := range results {
		a := &answers[slots[i]]
		a.ErrorCode, a.ErrorMessage = c.explain(result.Err)
	}
	return answers, err
}

var settingOps = map[kmsg.IncrementalAlterConfigOp]index.SettingOp{
	kmsg.IncrementalAlterConfigOpSet:      index.SetValue,
	kmsg.IncrementalAlterConfigOpDelete:   index.DeleteValue,
	kmsg.IncrementalAlterConfigOpAppend:   index.AppendItems,
	kmsg.IncrementalAlterConfigOpSubtract: index.SubtractItems,
}

func (e configEdit) translate() (changes []index.SettingChange, err error) {
	if e.kind != kmsg.ConfigResourceTypeTopic {
		return nil, fmt.Errorf("%w: only topics' settings can be changed; a frontend takes its own from its flags", errRequest)
	}
	seen := map[string]bool{}
	for _, asked := range e.changes {
		op, known := settingOps[asked.Op]
		change := index.SettingChange{Op: op, Name: asked.Name}
		switch {
		case !known:
			return nil, fmt.Errorf("%w: unknown operation %d", errRequest, int(asked.Op))
		case seen[asked.Name]:
			return nil, fmt.Errorf("%w: %.100q is named twice", errRequest, asked.Name)
		case asked.Value != nil:
			change.Value = *asked.Value
		case op != index.DeleteValue:
			return nil, fmt.Errorf("%w: %.100q has no value", errRequest, asked.Name)
		}
		changes, seen[asked.Name] = append(changes, change), true
	}
	return changes, nil
}
