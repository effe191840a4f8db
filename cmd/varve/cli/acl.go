package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// aclsAtOnce keeps a request within the broker's limits, however long the names.
const aclsAtOnce = 500

var (
	aclColumns     = []string{"principal", "host", "resource_type", "resource_name", "resource_pattern_type", "operation", "permission"}
	filterPatterns = []string{"any", "match", "literal", "prefixed"}
)

func aclCells(a aclFilter) []any {
	return []any{*a.Principal, *a.Host, a.ResourceType.String(), *a.ResourceName, a.ResourcePatternType.String(), a.Operation.String(), a.PermissionType.String()}
}

func newACLCommand() *cobra.Command {
	return page{"acl", `Say what users may do.

With authentication on, a user may do only what an ACL allows and none denies.`, `varve acl create --allow-principal billing --operation read --topic orders --group billing
varve acl list --topic orders --resource-pattern-type match`}.parent(newACLCreate(), newACLList(), newACLDelete())
}

func newACLCreate() *cobra.Command {
	cmd := page{"create", `Allow or deny operations.

It makes an ACL for every combination of principal, host, operation and
resource. A producer needs write on its topic; a consumer needs read on its
topic and its group.`, `varve acl create --allow-principal shop --operation write --topic orders
varve acl create --allow-principal team-a --operation all --topic a. --group a. --resource-pattern-type prefixed
varve acl create --deny-principal '*' --deny-host 10.9.0.0/16 --operation all --topic '*'`}.command(cobra.NoArgs)
	flags := newACLFlags(cmd, "literal", "prefixed")
	dryRun := dryRunFlag(cmd, "d")
	completeResources(cmd, runs(cmd, func(s *session, _ []string) error {
		acls, err := flags.creations()
		if err != nil {
			return err
		}
		return s.changeACLs(acls, kmsg.ACLPermissionTypeDeny, *dryRun, s.createACLs)
	}))
	return cmd
}

func newACLList() *cobra.Command {
	cmd := page{"list", `List ACLs.

Each flag narrows the list. The pattern type "match" finds all that apply to a
name, prefixes and * included.`, `varve acl list
varve acl list --allow-principal billing
varve acl list --topic orders --resource-pattern-type match`}.command(cobra.NoArgs, "ls", "describe")
	flags := newACLFlags(cmd, filterPatterns...)
	completeResources(cmd, runs(cmd, func(s *session, _ []string) error {
		acls, err := s.findACLs(flags)
		if err != nil {
			return err
		}
		t := newTable(aclColumns...)
		for _, acl := range acls {
			t.add(aclCells(acl)...)
		}
		return s.printList(t)
	}))
	return cmd
}

func newACLDelete() *cobra.Command {
	cmd := page{"delete", `Delete ACLs.

It deletes what "varve acl list" shows for the same flags: with none, all.`, `varve acl delete --allow-principal billing --dry-run
varve acl delete --topic orders --operation write --no-confirm`}.command(cobra.NoArgs, "rm")
	flags := newACLFlags(cmd, filterPatterns...)
	dryRun := dryRunFlag(cmd, "d")
	destroys(cmd)
	completeResources(cmd, runs(cmd, func(s *session, _ []string) error {
		acls, err := s.findACLs(flags)
		switch {
		case err != nil:
		case len(acls) == 0:
			err = errors.New("no ACL matches")
		case !*dryRun:
			err = s.confirm(fmt.Sprintf("delete %s (--dry-run shows which)", plural(len(acls), "ACL")))
		}
		if err != nil {
			return err
		}
		return s.changeACLs(acls, kmsg.ACLPermissionTypeAllow, *dryRun, s.deleteACLs)
	}))
	return cmd
}

func completeResources(cmd *cobra.Command, c *connection) {
	completeFlag(cmd, "topic", c.topics())
	completeFlag(cmd, "group", c.groups())
}

// findACLs gives each ACL that any of the filters picks, once.
func (s *session) findACLs(flags *aclFlags) (found []aclFilter, err error) {
	filters, err := flags.filters()
	if err != nil {
		return nil, err
	}
	seen := map[[7]any]bool{}
	for _, f := range filters {
		resp, err := (&kmsg.DescribeACLsRequest{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
		}).RequestWith(s.ctx, s.Client)
		if err == nil {
			err = refusal(resp.ErrorCode, resp.ErrorMessage)
		}
		if err != nil {
			return nil, err
		}
		for _, r := range resp.Resources {
			for _, a := range r.ACLs {
				acl := aclFilter{
					ResourceType: r.ResourceType, ResourceName: &r.ResourceName, ResourcePatternType: r.ResourcePatternType,
					Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
				}
				if key := [7]any(aclCells(acl)); !seen[key] {
					seen[key], found = true, append(found, acl)
				}
			}
		}
	}
	slices.SortStableFunc(found, func(a, b aclFilter) int { return cmp.Compare(*a.Principal, *b.Principal) })
	return found, nil
}

// changeACLs begins with those of one permission, the change that narrows access,
// and sends nothing after a request in which any failed.
func (s *session) changeACLs(acls []aclFilter, first kmsg.ACLPermissionType, dryRun bool, send func([]aclFilter) ([]error, error)) error {
	rank := map[kmsg.ACLPermissionType]int{first: -1}
	slices.SortStableFunc(acls, func(a, b aclFilter) int { return rank[a.PermissionType] - rank[b.PermissionType] })
	o := newOutcomes(dryRun, aclColumns...)
	for some := range slices.Chunk(acls, aclsAtOnce) {
		var results []error
		err := errors.New("not attempted")
		if dryRun {
			results, err = make([]error, len(some)), nil
		} else if o.failures == 0 {
			results, err = send(some)
		}
		if len(results) != len(some) {
			results = slices.Repeat([]error{cmp.Or(err, errors.New("the broker's answer has the wrong length"))}, len(some))
		}
		for i, acl := range some {
			o.add(results[i], aclCells(acl)...)
		}
	}
	return s.printOutcomes(o)
}

func (s *session) createACLs(acls []aclFilter) (results []error, err error) {
	var req kmsg.CreateACLsRequest
	for _, a := range acls {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.ResourceType, ResourceName: *a.ResourceName, ResourcePatternType: a.ResourcePatternType,
			Principal: *a.Principal, Host: *a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
		})
	}
	resp, err := req.RequestWith(s.ctx, s.Client)
	for i := 0; err == nil && i < len(resp.Results); i++ {
		results = append(results, refusal(resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage))
	}
	return results, err
}

func (s *session) deleteACLs(acls []aclFilter) (results []error, err error) {
	resp, err := (&kmsg.DeleteACLsRequest{Filters: acls}).RequestWith(s.ctx, s.Client)
	for i := 0; err == nil && i < len(resp.Results); i++ {
		results = append(results, refusal(resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage))
	}
	return results, err
}

// refusal is a response's error, or nil.
func refusal(code int16, message *string) error {
	return explained(kerr.ErrorForCode(code), *cmp.Or(message, new("")))
}
