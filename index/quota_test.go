package index

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func (f *fixture) alterQuota(e Entity, rates Rates) Refusal {
	return do(f, &AlterQuota{e, rates}).Refusal
}

func TestQuotasHaveKafkasPrecedence(t *testing.T) {
	f := newFixture(t)
	ann, web, each := Selector{Named, "ann"}, Selector{Named, "web"}, Selector{Reach: Each}
	order := []Entity{{ann, web}, {ann, each}, {User: ann}, {each, web}, {each, each}, {User: each}, {Client: web}, {Client: each}}
	for i, e := range slices.Backward(order) {
		must(t, f.alterQuota(e, Rates{Producing: int64(i + 1)}).Err())
	}
	must(t, f.alterQuota(order[7], Rates{Fetching: 99}).Err())
	must(t, f.save())
	reloaded, err := newState(f.state.db)
	must(t, err)
	for i, q := range (&Index{state: reloaded}).Quotas() {
		if q.Entity != order[i] {
			t.Errorf("quota %d is for %v, want %v", i, q.Entity, order[i])
		}
	}
	for i, want := range order {
		if got, rate := f.QuotaFor(Producing, "ann", "web"); got != want || rate != int64(i+1) {
			t.Errorf("got %d from %v, want that of %v", rate, got, want)
		}
		if _, rate := f.QuotaFor(Fetching, "ann", "web"); rate != 99 {
			t.Errorf("a quota for producing made that for fetching %d", rate)
		}
		must(t, f.alterQuota(want, Rates{Producing: NoRate}).Err())
	}
	if _, rate := f.QuotaFor(Producing, "ann", "web"); rate != 0 || len(f.Quotas()) != 1 {
		t.Errorf("%v remain", f.Quotas())
	}
}

func TestQuotasAreCheckedAndBounded(t *testing.T) {
	f := newFixture(t)
	user := func(name any) Entity { return Entity{User: Selector{Named, fmt.Sprint(name)}} }
	for _, bad := range []Quota{
		{}, {Entity: user("")}, {Entity: user(strings.Repeat("a", MaxQuotaNameBytes+1))},
		{Entity: Entity{Client: Selector{Each, "a"}}}, {Entity: Entity{Client: Selector{Reach: 3}}}, {user("a"), Rates{-2}},
	} {
		if got := f.alterQuota(bad.Entity, bad.Rates); got != ErrMalformed {
			t.Errorf("%.20v gave %v", bad, got)
		}
	}
	for i := range MaxQuotas {
		f.state.quotas.rows[user(i)] = &Rates{1}
	}
	got := []Refusal{f.alterQuota(user("a"), Rates{1}), f.alterQuota(user(0), Rates{2}), f.alterQuota(user(0), Rates{NoRate}), f.alterQuota(user("a"), Rates{1})}
	if !slices.Equal(got, []Refusal{ErrTooManyQuotas, 0, 0, 0}) {
		t.Errorf("at the limit, got %v", got)
	}
}
