package budget

import (
	"cmp"
	"context"
)

const (
	firstForecast = 1 << 20
	// builtGrowth is how much larger an answer is while it is built than once encoded.
	builtGrowth = 8
)

// Foresee reserves for an answer whose size depends on the cluster and not on the
// request. It goes by recent answers of that kind, which no client may choose.
func (h *Hold) Foresee(ctx context.Context, kind string) error {
	b := h.account.budget
	b.mu.Lock()
	n := cmp.Or(b.forecasts[kind], firstForecast)
	b.mu.Unlock()
	return h.Reserve(ctx, n)
}

// Learn takes in the encoded size of such an answer. Forecasts rise at once, and
// fall by degrees.
func (h *Hold) Learn(kind string, size int) {
	b := h.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.forecasts[kind] = max(builtGrowth*size, cmp.Or(b.forecasts[kind], firstForecast)/8*7, 1)
}
