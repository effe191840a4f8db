//go:build e2e

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	quotaEntity = []kmsg.AlterClientQuotasRequestEntryEntity
	quotaOp     = kmsg.AlterClientQuotasRequestEntryOp
	quotaFilter = []kmsg.DescribeClientQuotasRequestComponent
)

func (s *script) alterQuota(entity quotaEntity, ops ...quotaOp) {
	resp := s.ask(&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{Entity: entity, Ops: ops}}}).(*kmsg.AlterClientQuotasResponse)
	slices.SortFunc(resp.Entries[0].Entity, byText)
	s.settle()
}

// quotaRequests names one user throughout, so that no other scenario is bound.
func quotaRequests(s *script) {
	name := new(s.name("ann"))
	ann, rate := quotaEntity{{Type: "user", Name: name}}, quotaOp{Key: "producer_byte_rate", Value: 1e6}
	hers := quotaFilter{{EntityType: "user", Match: name}}
	for range s.eachVersion(kmsg.AlterClientQuotas) {
		s.alterQuota(ann, rate)
	}
	for range s.eachVersion(kmsg.DescribeClientQuotas) {
		s.ask(&kmsg.DescribeClientQuotasRequest{Components: hers})
	}
	for _, v := range []variant[quotaOp]{
		{"zero", func(o *quotaOp) { o.Value = 0 }},
		{"a fraction", func(o *quotaOp) { o.Value = 1.5 }},
		{"an unknown key", func(o *quotaOp) { o.Key = "speed" }},
		{"what is absent", func(o *quotaOp) { o.Key, o.Remove = "consumer_byte_rate", true }},
	} {
		s.step("alter %s", v.name)
		s.alterQuota(ann, with(rate, v.change))
	}
	s.step("alter bad entities")
	for _, entity := range []quotaEntity{nil, {{Type: "team"}}, {{Type: "user", Name: new("")}}} {
		s.alterQuota(entity, rate)
	}
	for i, filter := range []quotaFilter{
		append(hers, hers...), {{EntityType: "team", Match: name}}, {{EntityType: "user"}},
		{{EntityType: "ip", MatchType: kmsg.QuotasMatchTypeAny}}, {hers[0], {EntityType: "ip", MatchType: kmsg.QuotasMatchTypeAny}},
		{hers[0], {EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeAny}},
	} {
		s.step("describe by filter %d", i)
		s.ask(&kmsg.DescribeClientQuotasRequest{Components: filter})
	}
	s.step("remove")
	s.alterQuota(ann, quotaOp{Key: rate.Key, Remove: true})
	s.ask(&kmsg.DescribeClientQuotasRequest{Components: hers, Strict: true})
}
