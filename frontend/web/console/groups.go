package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"varve/frontend/broker"
	"varve/frontend/service"
)

// shownTopics is how many of a group's topics its row names.
const shownTopics = 3

type groupRow struct {
	Name       string   `json:"name"`
	State      string   `json:"state"`
	Protocol   string   `json:"protocol"`
	Topics     []string `json:"topics"` // the first few
	TopicCount int      `json:"topicCount"`
	Partitions int      `json:"partitions"`
	Lag        int64    `json:"lag"` // -1 without the right to see it
}

// Groups lists those that the caller may see, with their lag.
func Groups(ctx context.Context, c *broker.Client, q Query) (any, error) {
	groups, err := c.Groups(ctx)
	if err != nil {
		return nil, service.Unavailable(err)
	}
	if err := q.afford(ctx, len(groups)); err != nil {
		return nil, err
	}
	var rows []groupRow
	for _, g := range groups {
		if q.matches(g.Group) {
			rows = append(rows, groupRow{Name: g.Group, State: g.GroupState, Protocol: g.GroupType, Topics: []string{}})
		}
	}
	if q.Sort == "" { // so only one page needs its lag
		page := pageOf(rows, q.Page)
		return page, addLags(ctx, c, page.Rows)
	}
	if err := addLags(ctx, c, rows); err != nil {
		return nil, err
	}
	err = sortRows(rows, q.Sort, map[string]func(*groupRow) int64{"lag": func(r *groupRow) int64 { return r.Lag }})
	return pageOf(rows, q.Page), err
}

func addLags(ctx context.Context, c *broker.Client, rows []groupRow) error {
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row.Name
	}
	lags, err := c.GroupLags(ctx, names)
	if err != nil {
		return service.Unavailable(err)
	}
	for i, g := range lags {
		row := &rows[i]
		if row.Lag, row.Partitions = g.Total, len(g.Partitions); g.Err != nil {
			row.Lag = -1
		}
		for j, p := range g.Partitions {
			if j > 0 && p.Topic == g.Partitions[j-1].Topic {
				continue
			}
			if row.TopicCount++; row.TopicCount <= shownTopics {
				row.Topics = append(row.Topics, p.Topic)
			}
		}
	}
	return nil
}

type memberRow struct {
	ID         string `json:"id"`
	Client     string `json:"client"`
	Host       string `json:"host"`
	Partitions int    `json:"partitions"`
}

type lagRow struct {
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	Committed   int64  `json:"committed"`
	CommittedAt int64  `json:"committedAt"` // Unix milliseconds
	Start       int64  `json:"start"`
	End         int64  `json:"end"`
	Lag         int64  `json:"lag"`
	Owner       string `json:"owner"` // a member's client id
}

type groupView struct {
	State         string             `json:"state"`
	Protocol      string             `json:"protocol"`
	Lag           int64              `json:"lag"`
	Partitions    int                `json:"partitions"`
	Members       listing[memberRow] `json:"members"` // the first page
	MembersHidden bool               `json:"membersHidden"`
	Offsets       listing[lagRow]    `json:"offsets"`
}

// Group is one group's members, and its lag in each partition.
func Group(ctx context.Context, c *broker.Client, q Query) (any, error) {
	lags, err := c.GroupLags(ctx, []string{q.Group})
	if err != nil {
		return nil, service.Unavailable(err)
	}
	var lag broker.GroupLag
	for _, lag = range lags {
		if lag.Err != nil {
			return nil, lag.Err
		}
	}
	if err := q.afford(ctx, len(lag.Partitions)); err != nil {
		return nil, err
	}
	found, err := c.Membership(ctx, q.Group)
	if errors.Is(err, broker.ErrUnknownGroup) {
		return nil, fmt.Errorf("%w: %w", service.ErrInvalid, err)
	} else if err != nil {
		return nil, service.Unavailable(err)
	}
	members, owners := describeMembers(found.Members)
	var rows []lagRow
	for _, p := range lag.Partitions {
		if q.matches(p.Topic) {
			rows = append(rows, lagRow{p.Topic, p.Partition, p.Committed, p.CommitTime, p.Start, p.End, p.Lag, owners[owned{p.Topic, p.Partition}]})
		}
	}
	slices.SortStableFunc(rows, func(a, b lagRow) int { return cmp.Compare(a.Topic, b.Topic) })
	err = sortRows(rows, q.Sort, map[string]func(*lagRow) int64{"lag": func(r *lagRow) int64 { return r.Lag }})
	return groupView{found.State, found.Protocol, lag.Total, len(lag.Partitions), pageOf(members, 0), found.Hidden, pageOf(rows, q.Page)}, err
}

type owned struct {
	topic     string
	partition int32
}

func describeMembers(members []broker.Member) (rows []memberRow, owners map[owned]string) {
	owners = map[owned]string{}
	for _, m := range members {
		row := memberRow{ID: m.ID, Client: m.ClientID, Host: m.Host}
		for topic, numbers := range m.Partitions {
			row.Partitions += len(numbers)
			for _, number := range numbers {
				owners[owned{topic, number}] = cmp.Or(m.ClientID, m.ID)
			}
		}
		rows = append(rows, row)
	}
	return rows, owners
}
