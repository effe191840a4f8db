package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"varve/index"
)

var (
	// ErrInvalidTopicName means that no topic can have the name.
	ErrInvalidTopicName = errors.New("invalid topic name")
	// ErrInvalidPartitions means that a topic cannot have that many partitions.
	ErrInvalidPartitions = errors.New("invalid number of partitions")
)

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// TopicResult is a topic, or why there is none.
type TopicResult struct {
	Topic *index.Topic
	Err   error
}

// AllTopics lists every topic that the client may describe, by name.
func (c *Client) AllTopics(ctx context.Context) ([]*index.Topic, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(c.index.Topics(), func(t *index.Topic) bool { return !c.May(index.OpDescribe, OfTopic(t.Name)) }), nil
}

// Topics finds each topic. If create is set, and the frontend allows it, it
// first makes those that are missing and were given by name.
func (c *Client) Topics(ctx context.Context, refs []TopicRef, create bool) ([]TopicResult, error) {
	return c.topics(ctx, index.OpDescribe, refs, create)
}

// TopicSettings is Topics for a caller who will show their settings.
func (c *Client) TopicSettings(ctx context.Context, refs []TopicRef) ([]TopicResult, error) {
	return c.topics(ctx, index.OpDescribeConfigs, refs, false)
}

func (c *Client) topics(ctx context.Context, op index.Operation, refs []TopicRef, create bool) ([]TopicResult, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	results := make([]TopicResult, len(refs))
	var missing []TopicSpec
	var slots []int
	for i, ref := range refs {
		results[i].Topic, results[i].Err = c.findTopic(op, ref)
		if !errors.Is(results[i].Err, index.ErrUnknownTopic) || ref.UUID != [16]byte{} && ref.Name == "" {
			continue
		}
		if err := checkTopicName(ref.Name); err != nil {
			results[i].Err = err
		} else if create && c.cfg.AutoCreateTopics {
			missing, slots = append(missing, TopicSpec{Name: ref.Name, Partitions: DefaultPartitions}), append(slots, i)
		}
	}
	created, err := c.createTopics(ctx, missing, false)
	for i, result := range created {
		if errors.Is(result.Err, index.ErrTopicExists) {
			result.Topic, result.Err = c.findTopic(op, refs[slots[i]])
		}
		results[slots[i]] = result
	}
	return results, err
}

// DefaultPartitions stands for the frontend's default number.
const DefaultPartitions = -1

// TopicSpec describes a topic to make.
type TopicSpec struct {
	Name       string
	Partitions int32
	Settings   map[string]string
}

// CreateTopics makes topics or, for a dry run, only says what would come of it.
func (c *Client) CreateTopics(ctx context.Context, specs []TopicSpec, dryRun bool) ([]TopicResult, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	return c.createTopics(ctx, specs, dryRun)
}

func (c *Client) createTopics(ctx context.Context, specs []TopicSpec, dryRun bool) ([]TopicResult, error) {
	results := make([]TopicResult, len(specs))
	for i, spec := range specs {
		results[i].Topic, results[i].Err = c.planTopic(spec)
	}
	err := c.commitEach(ctx, results, dryRun, func(t *index.Topic) index.Command[*index.Outcome] { return &index.CreateTopic{Topic: *t} })
	for i, planned := range results {
		if planned.Err == nil { // The plan stands in for a topic that was never made, or is already deleted.
			results[i].Topic = cmp.Or(c.index.TopicByUUID(planned.Topic.UUID), planned.Topic)
		}
	}
	return results, err
}

func (c *Client) planTopic(spec TopicSpec) (*index.Topic, error) {
	if err := cmp.Or(c.authorizeWide(index.OpCreate, TopicRef{Name: spec.Name}, spec.Name), checkTopicName(spec.Name)); err != nil {
		return nil, err
	}
	if c.index.Topic(spec.Name) != nil {
		return nil, index.ErrTopicExists
	}
	if spec.Partitions == DefaultPartitions {
		spec.Partitions = c.cfg.DefaultPartitions
	}
	if spec.Partitions < 1 || spec.Partitions > index.MaxPartitions {
		return nil, fmt.Errorf("%w: got %d, want 1 to %d", ErrInvalidPartitions, spec.Partitions, index.MaxPartitions)
	}
	settings, err := index.ParseSettings(spec.Settings)
	if err != nil {
		return nil, err
	}
	return index.PlanTopic(newUUID(), spec.Name, spec.Partitions, settings), nil
}

func checkTopicName(name string) error {
	if !topicName.MatchString(name) || name == "." || name == ".." {
		return fmt.Errorf("%w %.260q: use 1 to 249 letters, digits, '.', '_' and '-', other than \".\" or \"..\"", ErrInvalidTopicName, name)
	}
	return nil
}

// DeleteTopics deletes topics, and gives each as it was.
func (c *Client) DeleteTopics(ctx context.Context, refs []TopicRef) ([]TopicResult, error) {
	if err := c.journal.Barrier(ctx); err != nil {
		return nil, err
	}
	results := make([]TopicResult, len(refs))
	for i, ref := range refs {
		results[i].Topic, results[i].Err = c.planDeletion(ref)
	}
	return results, c.commitEach(ctx, results, false, func(t *index.Topic) index.Command[*index.Outcome] { return &index.DeleteTopic{ID: t.ID} })
}

// planDeletion tells whoever may describe a name that it is not in use. As in Kafka,
// deleting by name needs that right too, which only a deny can withhold.
func (c *Client) planDeletion(ref TopicRef) (*index.Topic, error) {
	t, name := c.lookUp(ref)
	byID := ref.Name == "" && ref.UUID != [16]byte{}
	if byID && t == nil {
		return nil, index.ErrUnknownTopic
	}
	refused := c.authorizeWide(index.OpDelete, ref, name)
	if hidden := c.Authorize(index.OpDescribe, OfTopic(name)); hidden != nil && !byID && !c.May(index.OpDelete, Cluster) {
		return nil, cmp.Or(refused, hidden)
	}
	switch {
	case t == nil:
		return nil, cmp.Or(checkTopicName(name), error(index.ErrUnknownTopic))
	case refused != nil:
		return nil, refused
	}
	return t, nil
}

// commitEach proposes a command for each topic that has no error yet, all at
// once so that they share entries, and enters the refusals. A dry run proposes nothing.
func (b *Broker) commitEach(ctx context.Context, topics []TopicResult, dryRun bool, command func(*index.Topic) index.Command[*index.Outcome]) error {
	pending := map[int]index.Pending[*index.Outcome]{}
	for i, t := range topics {
		if refused := b.checkWritable(); t.Err == nil && refused != nil {
			topics[i] = TopicResult{Err: refused}
		}
		if topics[i].Err != nil || dryRun {
			continue
		}
		session, err := b.journal.Session(ctx)
		if err != nil {
			return err
		}
		pending[i] = index.Submit(session, command(t.Topic), nil)
	}
	for i, p := range pending {
		outcome, err := p.Wait(ctx)
		if err != nil {
			return err
		}
		if outcome.Refusal != 0 {
			topics[i] = TopicResult{Err: outcome.Refusal}
		}
	}
	return nil
}

// LocalTopic finds a topic with no barrier, so the answer may lag for a moment.
func (c *Client) LocalTopic(name string) TopicResult {
	t, err := c.findTopic(index.OpDescribe, TopicRef{Name: name})
	return TopicResult{t, err}
}

func newUUID() (id [16]byte) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}
