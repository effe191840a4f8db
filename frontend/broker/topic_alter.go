package broker

import (
	"context"
	"errors"
	"fmt"

	"varve/index"
)

// ErrAddedPartitions means that a Growth's two numbers disagree.
var ErrAddedPartitions = errors.New("the assignment does not match the number of new partitions")

// Defaults says how this frontend treats topics that nobody has described.
func (b *Broker) Defaults() (autoCreate bool, partitions int32) {
	return b.cfg.AutoCreateTopics, b.cfg.DefaultPartitions
}

// Growth asks that a topic have more partitions.
type Growth struct {
	Topic string
	Total int32
	// Added, if not nil, is how many the caller believes to be new.
	Added *int
}

// GrowTopics adds partitions or, for a dry run, only says what would come of it.
func (c *Client) GrowTopics(ctx context.Context, growths []Growth, dryRun bool) ([]TopicResult, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	results := make([]TopicResult, len(growths))
	for i, g := range growths {
		results[i].Topic, results[i].Err = c.planGrowth(g)
	}
	return results, c.commitEach(ctx, results, dryRun, func(t *index.Topic) index.Command[*index.Outcome] {
		return &index.GrowTopic{ID: t.ID, Total: t.Partitions}
	})
}

func (c *Client) planGrowth(g Growth) (*index.Topic, error) {
	t, err := c.findTopic(index.OpAlter, TopicRef{Name: g.Topic})
	switch {
	case err != nil:
		return nil, err
	case g.Total <= t.Partitions:
		return nil, fmt.Errorf("%w: it has %d, and %d were asked for", index.ErrNoNewPartitions, t.Partitions, g.Total)
	case g.Total > index.MaxPartitions:
		return nil, index.ErrTooManyPartitions
	case g.Added != nil && *g.Added != int(g.Total-t.Partitions):
		return nil, fmt.Errorf("%w: got %d, want %d", ErrAddedPartitions, *g.Added, g.Total-t.Partitions)
	}
	grown := *t
	grown.Partitions = g.Total
	return &grown, nil
}

// Alteration changes a topic's settings, all or none.
type Alteration struct {
	Topic   string
	Reset   bool // settings that it does not name return to their defaults
	Changes []index.SettingChange
}

// AlterTopics changes settings or, for a dry run, only says what would come of it.
func (c *Client) AlterTopics(ctx context.Context, alterations []Alteration, dryRun bool) ([]TopicResult, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	results := make([]TopicResult, len(alterations))
	commands := map[*index.Topic]*index.AlterSettings{}
	for i, a := range alterations {
		planned, command, err := c.planAlteration(a)
		results[i], commands[planned] = TopicResult{planned, err}, command
	}
	return results, c.commitEach(ctx, results, dryRun, func(t *index.Topic) index.Command[*index.Outcome] { return commands[t] })
}

func (c *Client) planAlteration(a Alteration) (*index.Topic, *index.AlterSettings, error) {
	t, err := c.findTopic(index.OpAlterConfigs, TopicRef{Name: a.Topic})
	if err != nil {
		return nil, nil, err
	}
	command := &index.AlterSettings{ID: t.ID, Reset: a.Reset}
	for _, change := range a.Changes {
		if change, err = change.Check(); err != nil {
			return nil, nil, err
		}
		command.Changes = append(command.Changes, change)
	}
	planned, refusal := command.Preview(t)
	if refusal != 0 {
		return nil, nil, refusal
	}
	return planned, command, planned.Policy.Check()
}
