package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/protocol/quantity"
)

var (
	entityTypes = []string{"user", "client-id"}
	quotaKeys   = []string{"producer_byte_rate", "consumer_byte_rate"}
)

func newQuotaCommand() *cobra.Command {
	cmd := page{"quota", `Limit how fast users and client ids may produce and consume.

A quota is in bytes a second, and holds on each frontend by itself.`, `varve quota alter --name user=ann --add producer_byte_rate=10MiB
varve quota describe`}.parent(newQuotaAlter(), newQuotaDescribe())
	cmd.Aliases = []string{"quotas"}
	return cmd
}

// entityFlags picks users and client ids.
type entityFlags struct{ names, defaults, any []string }

func (e *entityFlags) declare(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&e.names, "name", nil, "a user or a client id, as `type=name`: user=ann or client-id=web; may repeat")
	cmd.Flags().StringSliceVar(&e.defaults, "default", nil, "the default for each of this `type`: user or client-id")
	suggest(cmd, "default", entityTypes...)
}

func (e *entityFlags) components() (all []kadm.DescribeClientQuotaComponent, err error) {
	for _, pair := range e.names {
		kind, name, err := cutPair("name", pair)
		if err != nil {
			return nil, err
		}
		all = append(all, kadm.DescribeClientQuotaComponent{Type: kind, MatchName: &name})
	}
	for _, kind := range e.defaults {
		all = append(all, kadm.DescribeClientQuotaComponent{Type: kind, MatchType: kmsg.QuotasMatchTypeDefault})
	}
	for _, kind := range e.any {
		all = append(all, kadm.DescribeClientQuotaComponent{Type: kind, MatchType: kmsg.QuotasMatchTypeAny})
	}
	for i := range all {
		if all[i].Type = strings.ToLower(strings.TrimSpace(all[i].Type)); !slices.Contains(entityTypes, all[i].Type) {
			return nil, fmt.Errorf("type %q: want %s", all[i].Type, strings.Join(entityTypes, " or "))
		}
	}
	return all, nil
}

func newQuotaAlter() *cobra.Command {
	cmd := page{"alter", `Set or remove the quotas of a user, a client id, or the two together.

The keys are producer_byte_rate and consumer_byte_rate. A default gives each user
or client id that has no closer match a quota of its own.`, `varve quota alter --name user=ann --add producer_byte_rate=10MiB
varve quota alter --default user --add consumer_byte_rate=50MB
varve quota alter --name user=ann --name client-id=web --delete producer_byte_rate`}.command(cobra.NoArgs, "set")
	var entity entityFlags
	entity.declare(cmd)
	add := cmd.Flags().StringSlice("add", nil, "set a quota, as `key=rate`; may repeat")
	remove := cmd.Flags().StringSlice("delete", nil, "remove the quota of this `key`; may repeat")
	suggest(cmd, "delete", quotaKeys...)
	dryRun := dryRunFlag(cmd, "")
	cmd.MarkFlagsOneRequired("name", "default")
	cmd.MarkFlagsOneRequired("add", "delete")
	runs(cmd, func(s *session, _ []string) error {
		components, badEntity := entity.components()
		ops, badOps := quotaOps(*add, *remove)
		if err := errors.Join(badEntity, badOps); err != nil {
			return err
		}
		change := kadm.AlterClientQuotaEntry{Ops: ops}
		for _, c := range components {
			change.Entity = append(change.Entity, kadm.ClientQuotaEntityComponent{Type: c.Type, Name: c.MatchName})
		}
		alter := s.admin.AlterClientQuotas
		if *dryRun {
			alter = s.admin.ValidateAlterClientQuotas
		}
		altered, err := alter(s.ctx, []kadm.AlterClientQuotaEntry{change})
		if err != nil {
			return err
		}
		o := newOutcomes(*dryRun, "entity")
		for _, a := range altered {
			o.add(explained(a.Err, a.ErrMessage), strings.Trim(a.Entity.String(), "{}"))
		}
		return s.printOutcomes(o)
	})
	return cmd
}

func quotaOps(add, remove []string) (ops []kadm.AlterClientQuotaOp, err error) {
	key := func(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }
	for _, pair := range add {
		name, text, err := cutPair("add", pair)
		if err != nil {
			return nil, err
		}
		rate, err := quantity.ParseSize(strings.TrimSuffix(key(text), "/s"))
		if err != nil {
			return nil, fmt.Errorf("--add %q: %w", pair, err)
		}
		ops = append(ops, kadm.AlterClientQuotaOp{Key: key(name), Value: float64(rate)})
	}
	for _, name := range remove {
		ops = append(ops, kadm.AlterClientQuotaOp{Key: key(name), Remove: true})
	}
	return ops, nil
}

func newQuotaDescribe() *cobra.Command {
	cmd := page{"describe", `List quotas, in bytes a second.

A client is bound by the first one listed that fits it.`, `varve quota describe
varve quota describe --name user=ann --strict
varve quota describe --any client-id --format json`}.command(cobra.NoArgs, "list", "ls")
	var entity entityFlags
	entity.declare(cmd)
	cmd.Flags().StringSliceVar(&entity.any, "any", nil, "every name of this `type`, and its default")
	suggest(cmd, "any", entityTypes...)
	strict := cmd.Flags().Bool("strict", false, "leave out quotas that also have a type that was not asked for")
	runs(cmd, func(s *session, _ []string) error {
		components, err := entity.components()
		if err != nil {
			return err
		}
		quotas, err := s.admin.DescribeClientQuotas(s.ctx, *strict, components)
		if err != nil {
			return err
		}
		t := newTable(append([]string{"user", "client_id"}, quotaKeys...)...)
		for _, q := range quotas {
			t.add(quotaCells(q)...)
		}
		return s.printList(t)
	})
	return cmd
}

func quotaCells(q kadm.DescribedClientQuota) []any {
	cells := make([]any, len(entityTypes)+len(quotaKeys))
	for _, part := range q.Entity {
		if i := slices.Index(entityTypes, part.Type); i >= 0 && part.Name == nil {
			cells[i] = "<default>"
		} else if i >= 0 {
			cells[i] = *part.Name
		}
	}
	for _, v := range q.Values {
		if i := slices.Index(quotaKeys, v.Key); i >= 0 {
			cells[len(entityTypes)+i] = byteCount(min(v.Value, math.Nextafter(math.MaxInt64, 0)))
		}
	}
	return cells
}
