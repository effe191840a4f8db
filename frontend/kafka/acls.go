package kafka

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

var errUnknownInACL = fmt.Errorf("%w: an unknown resource type, pattern type, operation or permission", errRequest)

// describeACLs answers DescribeAcls.
//
//	v1 pattern types · v2 flexible · v3 users as resources
func (c *call) describeACLs(req *kmsg.DescribeACLsRequest) (kmsg.Response, error) {
	filter, known := aclFilter(req.Version, kmsg.DeleteACLsRequestFilter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	})
	matched, err := broker.MatchedACLs{Err: errUnknownInACL}, error(nil)
	if known {
		matched, err = c.client.ACLs(c.link.Context, filter)
	}
	resp := &kmsg.DescribeACLsResponse{Version: req.Version}
	resp.ErrorCode, resp.ErrorMessage = c.explain(matched.Err)
	for i, acl := range matched.ACLs {
		a := spellACL(acl)
		if i == 0 || acl.Resource != matched.ACLs[i-1].Resource || acl.Prefixed != matched.ACLs[i-1].Prefixed {
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{ResourceType: a.ResourceType, ResourceName: a.ResourceName, ResourcePatternType: a.ResourcePatternType})
		}
		last := &resp.Resources[len(resp.Resources)-1]
		last.ACLs = append(last.ACLs, kmsg.DescribeACLsResponseResourceACL{Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType})
	}
	return resp, err
}

// createACLs answers CreateAcls, whose versions are those of DescribeAcls.
func (c *call) createACLs(req *kmsg.CreateACLsRequest) (kmsg.Response, error) {
	refusals := make([]error, len(req.Creations))
	var acls []index.ACL
	for i, a := range req.Creations {
		pattern := patternSince(req.Version, a.ResourcePatternType)
		acl := index.ACL{
			Resource: index.Resource{Type: index.ResourceType(a.ResourceType), Name: a.ResourceName}, Prefixed: pattern == kmsg.ACLResourcePatternTypePrefixed,
			Principal: a.Principal, Host: a.Host, Operation: index.Operation(a.Operation), Allow: a.PermissionType == kmsg.ACLPermissionTypeAllow,
		}
		if spelt := spellACL(acl); spelt.ResourcePatternType != pattern || spelt.PermissionType != a.PermissionType {
			refusals[i] = fmt.Errorf("%w: an ACL is literal or prefixed, and allows or denies", errRequest)
		} else {
			acls = append(acls, acl)
		}
	}
	results, err := c.client.CreateACLs(c.link.Context, acls)
	if err != nil {
		return nil, err
	}
	resp := &kmsg.CreateACLsResponse{Version: req.Version, Results: make([]kmsg.CreateACLsResponseResult, len(refusals))}
	for i, refused := range refusals {
		if refused == nil {
			refused, results = results[0], results[1:]
		}
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = c.explain(refused)
	}
	return resp, nil
}

// deleteACLs answers DeleteAcls, whose versions are those of DescribeAcls. A filter
// that is not understood refuses them all.
func (c *call) deleteACLs(req *kmsg.DeleteACLsRequest) (_ kmsg.Response, err error) {
	filters, understood := make([]broker.ACLFilter, len(req.Filters)), true
	for i := 0; i < len(filters) && understood; i++ {
		filters[i], understood = aclFilter(req.Version, req.Filters[i])
	}
	results := slices.Repeat([]broker.MatchedACLs{{Err: errUnknownInACL}}, len(filters))
	if understood {
		results, err = c.client.DeleteACLs(c.link.Context, filters)
	}
	resp := &kmsg.DeleteACLsResponse{Version: req.Version, Results: make([]kmsg.DeleteACLsResponseResult, len(results))}
	for i, result := range results {
		a := &resp.Results[i]
		a.ErrorCode, a.ErrorMessage = c.explain(result.Err)
		for _, acl := range result.ACLs {
			a.MatchingACLs = append(a.MatchingACLs, spellACL(acl))
		}
	}
	return resp, err
}

// patternSince gives what v0 means, which knows only literal patterns.
func patternSince(version int16, pattern kmsg.ACLResourcePatternType) kmsg.ACLResourcePatternType {
	if version == 0 {
		return kmsg.ACLResourcePatternTypeLiteral
	}
	return pattern
}

var (
	patternFilters = map[kmsg.ACLResourcePatternType]broker.PatternFilter{
		kmsg.ACLResourcePatternTypeAny: broker.AnyPattern, kmsg.ACLResourcePatternTypeMatch: broker.CoveringPattern,
		kmsg.ACLResourcePatternTypeLiteral: broker.LiteralPattern, kmsg.ACLResourcePatternTypePrefixed: broker.PrefixedPattern,
	}
	permissionFilters = map[kmsg.ACLPermissionType]*bool{
		kmsg.ACLPermissionTypeAny: nil, kmsg.ACLPermissionTypeAllow: new(true), kmsg.ACLPermissionTypeDeny: new(false),
	}
)

// aclFilter reports false for a value that it does not know, which must not pass for "any".
func aclFilter(version int16, f kmsg.DeleteACLsRequestFilter) (broker.ACLFilter, bool) {
	pattern, patternKnown := patternFilters[patternSince(version, f.ResourcePatternType)]
	allow, permissionKnown := permissionFilters[f.PermissionType]
	filter := broker.ACLFilter{Name: f.ResourceName, Principal: f.Principal, Host: f.Host, Pattern: pattern, Allow: allow}
	anyType, anyOperation := f.ResourceType == kmsg.ACLResourceTypeAny, f.Operation == kmsg.ACLOperationAny
	if !anyType {
		filter.Type = index.ResourceType(f.ResourceType)
	}
	if !anyOperation {
		filter.Operation = index.Operation(f.Operation)
	}
	return filter, patternKnown && permissionKnown && (anyType || filter.Type.Known()) && (anyOperation || filter.Operation.Known())
}

func spellACL(acl index.ACL) kmsg.DeleteACLsResponseResultMatchingACL {
	a := kmsg.DeleteACLsResponseResultMatchingACL{
		ResourceType: kmsg.ACLResourceType(acl.Type), ResourceName: acl.Name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: acl.Principal, Host: acl.Host, Operation: kmsg.ACLOperation(acl.Operation), PermissionType: kmsg.ACLPermissionTypeDeny,
	}
	if acl.Prefixed {
		a.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	}
	if acl.Allow {
		a.PermissionType = kmsg.ACLPermissionTypeAllow
	}
	return a
}
