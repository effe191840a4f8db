package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"varve/index"
)

// ErrInvalidQuota means that there can be no such quota.
var ErrInvalidQuota = errors.New("invalid quota")

// QuotaChange changes an entity's quotas, all or none.
type QuotaChange struct {
	Entity index.Entity
	Ops    []QuotaOp
	// Refusal, if the listener sets it, is the answer to a client who may make changes.
	Refusal error
}

// QuotaOp sets or removes the quota that one of QuotaKeys names.
type QuotaOp struct {
	Key    string
	Value  float64
	Remove bool
}

func (change QuotaChange) command() (*index.AlterQuota, error) {
	if !change.Entity.Sound() {
		return nil, fmt.Errorf("%w: it is for a user, a client id or both, each the default or a name of 1 to %d bytes", ErrInvalidQuota, index.MaxQuotaNameBytes)
	}
	command := &index.AlterQuota{Entity: change.Entity}
	for _, op := range change.Ops {
		switch flow := slices.Index(QuotaKeys[:], op.Key); {
		case flow < 0:
			return nil, fmt.Errorf("%w: unknown key %.60q; there are %s", ErrInvalidQuota, op.Key, strings.Join(QuotaKeys[:], " and "))
		case command.Rates[flow] != 0:
			return nil, fmt.Errorf("%w: %s is changed twice", ErrInvalidQuota, op.Key)
		case op.Remove:
			command.Rates[flow] = index.NoRate
		case op.Value < 1 || op.Value > index.MaxRate || op.Value != math.Trunc(op.Value):
			return nil, fmt.Errorf("%w: %s is %v, want a whole number of bytes a second from 1 to 2^63", ErrInvalidQuota, op.Key, op.Value)
		case op.Value == index.MaxRate: // as a float, it is one too large to convert
			command.Rates[flow] = index.MaxRate
		default:
			command.Rates[flow] = int64(op.Value)
		}
	}
	return command, nil
}

// AlterQuotas makes changes or, for a dry run, only checks them. It gives an
// answer for each.
func (c *Client) AlterQuotas(ctx context.Context, changes []QuotaChange, dryRun bool) ([]error, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	refusal := cmp.Or(c.Authorize(index.OpAlterConfigs, Cluster), c.checkWritable())
	answers, pending := make([]error, len(changes)), map[int]index.Pending[*index.Outcome]{}
	for i, change := range changes {
		command, err := change.command()
		if answers[i] = cmp.Or(refusal, change.Refusal, err); answers[i] != nil || dryRun {
			continue
		}
		session, err := c.journal.Session(ctx)
		if err != nil {
			return nil, err
		}
		pending[i] = index.Submit(session, command, nil)
	}
	for i, p := range pending {
		outcome, err := p.Wait(ctx)
		if err != nil {
			return nil, err
		}
		answers[i] = outcome.Refusal.Err()
	}
	return answers, nil
}

// Quotas lists every quota in order of precedence, or gives a refusal.
func (c *Client) Quotas(ctx context.Context) (quotas []index.Quota, refusal, err error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, nil, err
	}
	if refusal := c.Authorize(index.OpDescribeConfigs, Cluster); refusal != nil {
		return nil, refusal, nil
	}
	return c.index.Quotas(), nil, nil
}
