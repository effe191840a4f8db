package console

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"varve/frontend/broker"
	"varve/frontend/service"
	"varve/index"
)

type topicRow struct {
	Name       string `json:"name"`
	Partitions int32  `json:"partitions"`
	Offsets    int64  `json:"offsets"`
	Bytes      int64  `json:"bytes"`
}

func summarize(t *index.Topic, bounds []index.Bounds) topicRow {
	row := topicRow{Name: t.Name, Partitions: t.Partitions}
	for _, b := range bounds {
		row.Offsets, row.Bytes = row.Offsets+int64(b.Next-b.Start), row.Bytes+b.Bytes
	}
	return row
}

// Topics lists those that the caller may describe.
func Topics(ctx context.Context, c *broker.Client, q Query) (any, error) {
	topics, err := c.AllTopics(ctx)
	if err != nil {
		return nil, service.Unavailable(err)
	}
	if err := q.afford(ctx, len(topics)); err != nil {
		return nil, err
	}
	var rows []topicRow
	for _, t := range topics {
		if !q.matches(t.Name) {
			continue
		}
		if bounds, err := c.LocalBounds(t); err == nil {
			rows = append(rows, summarize(t, bounds))
		} else if !errors.Is(err, index.ErrUnknownTopic) { // deleted meanwhile
			return nil, err
		}
	}
	err = sortRows(rows, q.Sort, map[string]func(*topicRow) int64{
		"partitions": func(r *topicRow) int64 { return int64(r.Partitions) },
		"offsets":    func(r *topicRow) int64 { return r.Offsets },
		"bytes":      func(r *topicRow) int64 { return r.Bytes },
	})
	return pageOf(rows, q.Page), err
}

// tierBytes are by where a read would find them.
type tierBytes struct {
	Local    int64 `json:"local"`
	Fresh    int64 `json:"fresh"`
	Archived int64 `json:"archived"`
}

type stretch struct {
	Base index.Offset `json:"base"`
	Next index.Offset `json:"next"`
	tierBytes
}

type partitionRow struct {
	Partition int          `json:"partition"`
	Start     index.Offset `json:"start"`
	End       index.Offset `json:"end"`
	Bytes     int64        `json:"bytes"`
	Stretches []stretch    `json:"stretches"`
}

type setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Set   bool   `json:"set"`
}

type topicView struct {
	topicRow
	Tiers    tierBytes             `json:"tiers"`
	Map      listing[partitionRow] `json:"map"`
	Settings []setting             `json:"settings"` // null without the right to see them
}

// findTopic spares a barrier, for a caller who is about to take one.
func findTopic(ctx context.Context, c *broker.Client, name string) (*index.Topic, error) {
	if found := c.LocalTopic(name); found.Err == nil {
		return found.Topic, nil
	}
	return service.FindTopic(ctx, c, name)
}

func refOf(t *index.Topic, number int32) broker.PartitionRef {
	return broker.PartitionRef{Topic: broker.TopicRef{Name: t.Name}, Number: number}
}

// Topic is one topic, with where its partitions' offsets are.
func Topic(ctx context.Context, c *broker.Client, q Query) (any, error) {
	t, err := findTopic(ctx, c, q.Topic)
	if err != nil {
		return nil, err
	}
	if err := q.afford(ctx, int(t.Partitions)); err != nil {
		return nil, err
	}
	refs := make([]broker.PartitionRef, t.Partitions)
	for number := range t.Partitions {
		refs[number] = refOf(t, number)
	}
	stored, err := c.Storage(ctx, refs)
	if err != nil {
		return nil, service.Unavailable(err)
	}
	bounds, err := c.LocalBounds(t)
	if err != nil {
		return nil, err
	}
	view := topicView{topicRow: summarize(t, bounds), Settings: settingsOf(c, t)}
	var rows []partitionRow
	for i, b := range bounds {
		if stored[i].Err != nil {
			return nil, service.InPartition(refs[i], stored[i].Err)
		}
		row := partitionRow{i, b.Start, b.Next, b.Bytes, make([]stretch, len(stored[i].Stretches))}
		for j, s := range stored[i].Stretches {
			row.Stretches[j] = stretch{s.Base, s.Next, tierBytes{s.Local, s.Fresh, s.Archived}}
			view.Tiers = tierBytes{view.Tiers.Local + s.Local, view.Tiers.Fresh + s.Fresh, view.Tiers.Archived + s.Archived}
		}
		if q.Partition < 0 || q.Partition == int64(i) {
			rows = append(rows, row)
		}
	}
	err = sortRows(rows, q.Sort, map[string]func(*partitionRow) int64{
		"end":   func(r *partitionRow) int64 { return int64(r.End) },
		"bytes": func(r *partitionRow) int64 { return r.Bytes },
	})
	view.Map = pageOf(rows, q.Page)
	return view, err
}

func settingsOf(c *broker.Client, t *index.Topic) (settings []setting) {
	if !c.May(index.OpDescribeConfigs, broker.OfTopic(t.Name)) {
		return nil
	}
	for _, spec := range index.SettingSpecs {
		if value, set := t.Setting(spec); set || spec.HasEffect() {
			settings = append(settings, setting{spec.Name, value, set})
		}
	}
	return settings
}

type place struct {
	Partitions int32 `json:"partitions"`
	Partition  int32 `json:"partition"`
	Start      int64 `json:"start"`
	End        int64 `json:"end"`    // of committed records
	Offset     int64 `json:"offset"` // the first at or after the time, or else End
}

// Seek gives the bounds of a partition, by default the first that holds records,
// and its offset at a time.
func Seek(ctx context.Context, c *broker.Client, q Query) (any, error) {
	t, err := findTopic(ctx, c, q.Topic)
	if err != nil {
		return nil, err
	}
	if q.Partition < 0 {
		bounds, err := c.LocalBounds(t)
		if err != nil {
			return nil, err
		}
		q.Partition = int64(max(slices.IndexFunc(bounds, func(b index.Bounds) bool { return b.Next > b.Start }), 0))
	}
	ref := refOf(t, int32(q.Partition))
	var queries []broker.OffsetQuery
	for _, time := range []int64{broker.Earliest, broker.Latest, q.TimeMillis} { // no time is Latest
		queries = append(queries, broker.OffsetQuery{Partition: ref, Time: time, Committed: true})
	}
	found, err := c.ListOffsets(ctx, queries)
	if err != nil {
		return nil, service.Unavailable(err)
	}
	if err := cmp.Or(found[0].Err, found[1].Err, found[2].Err); err != nil {
		return nil, service.InPartition(ref, err)
	}
	p := place{t.Partitions, ref.Number, found[0].Offset, found[1].Offset, found[2].Offset}
	if p.Offset < 0 {
		p.Offset = p.End
	}
	return p, nil
}
