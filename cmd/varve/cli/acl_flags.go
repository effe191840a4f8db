package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/index"
)

// aclFilter picks ACLs. With every field set to one value, it spells one.
type aclFilter = kmsg.DeleteACLsRequestFilter

var aclOperations = []string{"all", "read", "write", "create", "delete", "alter", "describe", "describe_configs", "alter_configs", "idempotent_write"}

// aclFlags are lists, and stand for every combination of their items.
type aclFlags struct {
	topics, groups, transactions []string
	cluster                      bool
	pattern                      *string
	operations                   []string
	allow, deny                  aclParty
}

type aclParty struct{ principals, hosts []string }

// newACLFlags declares the flags. The first of the pattern types is the default.
func newACLFlags(cmd *cobra.Command, patterns ...string) *aclFlags {
	a, flags := new(aclFlags), cmd.Flags()
	flags.StringSliceVar(&a.allow.principals, "allow-principal", nil, "`users` who are allowed; User: may be left out, and * is everyone")
	flags.StringSliceVar(&a.allow.hosts, "allow-host", nil, "`addresses` or networks from which they are allowed (default: any)")
	flags.StringSliceVar(&a.deny.principals, "deny-principal", nil, "`users` who are denied")
	flags.StringSliceVar(&a.deny.hosts, "deny-host", nil, "`addresses` or networks from which they are denied (default: any)")
	flags.StringSliceVar(&a.operations, "operation", nil, "`operations`: "+strings.Join(aclOperations, ", "))
	flags.StringSliceVar(&a.topics, "topic", nil, "`names` of topics; * is all")
	flags.StringSliceVar(&a.groups, "group", nil, "`names` of groups; * is all")
	flags.StringSliceVar(&a.transactions, "transactional-id", nil, "transactional `ids`; * is all")
	flags.BoolVar(&a.cluster, "cluster", false, "the cluster itself")
	a.pattern = choice(cmd, "resource-pattern-type", "", "`how` names are compared", patterns...)
	suggest(cmd, "operation", aclOperations...)
	// An empty value, as from an unset variable, must not pass for "any".
	cmd.PreRunE = func(*cobra.Command, []string) error {
		for _, name := range []string{"allow-principal", "allow-host", "deny-principal", "deny-host", "operation", "topic", "group", "transactional-id"} {
			if given, _ := flags.GetStringSlice(name); flags.Changed(name) && strings.TrimSpace(strings.Join(given, "")) == "" {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		return nil
	}
	return a
}

// vary gives a copy of each filter for each value or, with no values, the filters.
func vary[T any](filters []aclFilter, values []T, set func(*aclFilter, T)) (varied []aclFilter) {
	if len(values) == 0 {
		return filters
	}
	for _, f := range filters {
		for _, value := range values {
			set(&f, value)
			varied = append(varied, f)
		}
	}
	return varied
}

// filters gives every combination. What no flag names matches any.
func (a *aclFlags) filters() ([]aclFilter, error) {
	pattern, err := kmsg.ParseACLResourcePatternType(*a.pattern)
	if err != nil {
		return nil, err
	}
	operations := make([]kmsg.ACLOperation, len(a.operations))
	for i, word := range a.operations {
		if operations[i], err = kmsg.ParseACLOperation(word); err != nil {
			return nil, fmt.Errorf("--operation %q: want one of %s", word, strings.Join(aclOperations, ", "))
		}
	}
	every := []aclFilter{{ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: pattern, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny}}
	filters := vary(every, a.resources(), func(f *aclFilter, r index.Resource) {
		f.ResourceType, f.ResourceName = kmsg.ACLResourceType(r.Type), &r.Name
	})
	filters = vary(filters, operations, func(f *aclFilter, op kmsg.ACLOperation) { f.Operation = op })
	if chosen := append(a.allow.narrow(filters, kmsg.ACLPermissionTypeAllow), a.deny.narrow(filters, kmsg.ACLPermissionTypeDeny)...); len(chosen) > 0 {
		return chosen, nil
	}
	return filters, nil
}

func (a *aclFlags) resources() (all []index.Resource) {
	add := func(kind index.ResourceType, names []string) {
		for _, name := range names {
			all = append(all, index.Resource{Type: kind, Name: strings.TrimSpace(name)})
		}
	}
	add(index.TopicResource, a.topics)
	add(index.GroupResource, a.groups)
	add(index.TransactionResource, a.transactions)
	if a.cluster {
		all = append(all, index.Cluster)
	}
	return all
}

// narrow gives no filters unless the party has a principal or a host.
func (p aclParty) narrow(filters []aclFilter, permission kmsg.ACLPermissionType) []aclFilter {
	if len(p.principals)+len(p.hosts) == 0 {
		return nil
	}
	filters = vary(filters, []kmsg.ACLPermissionType{permission}, func(f *aclFilter, p kmsg.ACLPermissionType) { f.PermissionType = p })
	filters = vary(filters, p.hosts, func(f *aclFilter, host string) { f.Host = new(strings.TrimSpace(host)) })
	return vary(filters, p.principals, func(f *aclFilter, name string) {
		if name = strings.TrimSpace(name); strings.HasPrefix(strings.ToLower(name), "user:") {
			name = name[len(index.UserPrefix):]
		}
		f.Principal = new(index.UserPrefix + name)
	})
}

// creations refuses what would make an ACL that applies to nobody, as well as what is missing.
func (a *aclFlags) creations() (acls []aclFilter, err error) {
	if acls, err = a.filters(); err != nil {
		return nil, err
	}
	for i := range acls {
		acl := &acls[i]
		if acl.Host == nil {
			acl.Host = new(index.Wildcard)
		}
		switch _, noHost := index.ParseHosts(*acl.Host); {
		case acl.Principal == nil || *acl.Principal == index.UserPrefix:
			return nil, errors.New("say for whom: --allow-principal or --deny-principal, and one beside each list of hosts")
		case acl.ResourceName == nil:
			return nil, errors.New("say for what: --topic, --group, --transactional-id or --cluster")
		case acl.Operation == kmsg.ACLOperationAny:
			return nil, errors.New("say which --operation: " + strings.Join(aclOperations, ", "))
		case noHost != nil:
			return nil, fmt.Errorf("host %q: want an IP address, a network such as 10.0.0.0/8, or *", *acl.Host)
		case acl.ResourceType == kmsg.ACLResourceTypeCluster:
			acl.ResourcePatternType = kmsg.ACLResourcePatternTypeLiteral
		case acl.ResourceType == kmsg.ACLResourceTypeTopic && strings.Contains(*acl.ResourceName, index.Wildcard) &&
			(*acl.ResourceName != index.Wildcard || acl.ResourcePatternType != kmsg.ACLResourcePatternTypeLiteral):
			return nil, fmt.Errorf("topic %q: * stands only alone and literal; for a prefix, leave it out and add --resource-pattern-type prefixed", *acl.ResourceName)
		}
	}
	return acls, nil
}
