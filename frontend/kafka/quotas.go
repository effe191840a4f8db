package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
)

// Kafka's types of entity. Its quotas for an address limit connections, not bytes,
// so there are none here.
const (
	userEntity    = "user"
	clientEntity  = "client-id"
	addressEntity = "ip"
)

// awaitQuota notes the client id of a Produce or a Fetch, and leaves a Produce unread
// while its client is over quota. That binds a client that ignores throttle times.
func (c *conn) awaitQuota(api kmsg.Key, size int) error {
	if api != kmsg.Produce && api != kmsg.Fetch {
		return nil
	}
	if c.in.Buffered() < size {
		c.link.ReadWithin(c.cfg.TransferTimeout) // The request has begun.
	}
	id, err := c.in.PeekClientID(size, index.MaxQuotaNameBytes+1) // enough to tell it from every name
	if err != nil {
		return err
	}
	if c.client.SetClientID(id); api == kmsg.Fetch {
		return nil
	}
	return c.client.AwaitProduce(c.link.Reading, size, 0)
}

// maxFetchThrottle brings a consumer back soon enough to notice a raised quota.
const maxFetchThrottle = 20 * time.Second

func (c *conn) throttleMillis(flow index.Flow) int32 {
	pause := c.client.Throttle(flow)
	if flow == index.Fetching {
		pause = min(pause, maxFetchThrottle)
	}
	return int32(pause.Milliseconds())
}

// alterClientQuotas answers AlterClientQuotas. v1 is flexible.
func (c *call) alterClientQuotas(req *kmsg.AlterClientQuotasRequest) (kmsg.Response, error) {
	resp := &kmsg.AlterClientQuotasResponse{Version: req.Version, Entries: make([]kmsg.AlterClientQuotasResponseEntry, len(req.Entries))}
	changes := make([]broker.QuotaChange, len(req.Entries))
	for i, entry := range req.Entries {
		changes[i].Entity, changes[i].Refusal = entityOf(entry.Entity)
		for _, op := range entry.Ops {
			changes[i].Ops = append(changes[i].Ops, broker.QuotaOp{Key: op.Key, Value: op.Value, Remove: op.Remove})
		}
		for _, part := range entry.Entity {
			resp.Entries[i].Entity = append(resp.Entries[i].Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
	}
	answers, err := c.client.AlterQuotas(c.link.Context, changes, req.ValidateOnly)
	for i, answer := range answers {
		resp.Entries[i].ErrorCode, resp.Entries[i].ErrorMessage = c.explain(answer)
	}
	return resp, err
}

func entityOf(parts []kmsg.AlterClientQuotasRequestEntryEntity) (e index.Entity, err error) {
	for _, part := range parts {
		switch selector := map[string]*index.Selector{userEntity: &e.User, clientEntity: &e.Client}[part.Type]; {
		case selector == nil:
			return e, fmt.Errorf("%w: quotas are for the types %s and %s, not %.60q", errRequest, userEntity, clientEntity, part.Type)
		case selector.Reach != index.Together:
			return e, fmt.Errorf("%w: the entity has two of the type %s", errRequest, part.Type)
		case part.Name == nil:
			selector.Reach = index.Each
		default:
			*selector = index.Selector{Reach: index.Named, Name: *part.Name}
		}
	}
	return e, nil
}

// describeClientQuotas answers DescribeClientQuotas. v1 is flexible.
func (c *call) describeClientQuotas(req *kmsg.DescribeClientQuotasRequest) (kmsg.Response, error) {
	quotas, refusal, err := c.client.Quotas(c.link.Context)
	if err != nil {
		return nil, err
	}
	resp := &kmsg.DescribeClientQuotasResponse{Version: req.Version}
	if refusal = cmp.Or(refusal, checkQuotaFilter(req.Components)); refusal != nil {
		resp.ErrorCode, resp.ErrorMessage = c.explain(refusal)
		return resp, nil
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // Java cannot read a null one without an error
	for _, q := range quotas {
		if entry := describeQuota(q); passesQuotaFilter(req, entry.Entity) {
			resp.Entries = append(resp.Entries, entry)
		}
	}
	return resp, nil
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	seen := map[string]bool{}
	for _, c := range components {
		switch {
		case c.EntityType == "" || seen[c.EntityType]:
			return fmt.Errorf("%w: a filter names each type of entity once", errRequest)
		case c.EntityType != userEntity && c.EntityType != clientEntity && c.EntityType != addressEntity:
			return fmt.Errorf("%w: there is no type of entity %.60q", errVersion, c.EntityType)
		case c.MatchType < 0 || c.MatchType > kmsg.QuotasMatchTypeAny || (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return fmt.Errorf("%w: a filter matches a name, or else the default or any with no name", errRequest)
		}
		seen[c.EntityType] = true
	}
	if seen[addressEntity] && len(seen) > 1 {
		return fmt.Errorf("%w: a filter for %s has no other type", errRequest, addressEntity)
	}
	return nil
}

func passesQuotaFilter(req *kmsg.DescribeClientQuotasRequest, entity []kmsg.DescribeClientQuotasResponseEntryEntity) bool {
	for _, c := range req.Components {
		if !slices.ContainsFunc(entity, func(part kmsg.DescribeClientQuotasResponseEntryEntity) bool {
			return part.Type == c.EntityType && (c.MatchType == kmsg.QuotasMatchTypeAny ||
				part.Name == nil && c.Match == nil || part.Name != nil && c.Match != nil && *part.Name == *c.Match)
		}) {
			return false
		}
	}
	return !req.Strict || len(entity) == len(req.Components)
}

func describeQuota(q index.Quota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for i, selector := range [...]index.Selector{q.User, q.Client} {
		part := kmsg.DescribeClientQuotasResponseEntryEntity{Type: [...]string{userEntity, clientEntity}[i]}
		if selector.Reach == index.Named {
			part.Name = &selector.Name
		}
		if selector.Reach != index.Together {
			entry.Entity = append(entry.Entity, part)
		}
	}
	for flow, rate := range q.Rates {
		if rate > 0 {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: broker.QuotaKeys[flow], Value: float64(rate)})
		}
	}
	return entry
}
