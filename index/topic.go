package index

import (
	"cmp"
	"maps"
	"slices"

	"varve/storage/codec"
)

// MaxPartitions bounds the partitions of a whole cluster.
const MaxPartitions = 200_000

// TopicID names a topic within the cluster. A topic made again gets a new one.
type TopicID uint32

// Code implements codec.Value.
func (id *TopicID) Code(c *codec.Codec) { codec.Uint(c, id) }

// Topic is a topic as it was at some moment. It never changes once shown.
type Topic struct {
	ID         TopicID
	UUID       [16]byte // the id that Kafka clients see
	Name       string
	Partitions int32
	Settings   []Setting // those that were set, by name
	Policy     Policy    // derived from Settings
}

// PlanTopic gives a topic as CreateTopic would make it, but for its ID.
func PlanTopic(uuid [16]byte, name string, partitions int32, settings []Setting) *Topic {
	return &Topic{UUID: uuid, Name: name, Partitions: partitions, Settings: settings, Policy: policyOf(settings)}
}

// Code implements codec.Value.
func (t *Topic) Code(c *codec.Codec) {
	t.ID.Code(c)
	codec.Fixed(c, t.UUID[:])
	codec.String(c, &t.Name)
	codec.Int(c, &t.Partitions)
	codec.List(c, &t.Settings)
	if c.Reading() {
		t.Policy = policyOf(t.Settings)
	}
}

// Partition gives one of the topic's partitions, which need not exist.
func (t *Topic) Partition(number int32) Partition { return Partition{t.ID, number} }

// CreateTopic makes a topic. The proposer has checked its name and settings.
type CreateTopic struct{ Topic } // but for its ID, which apply assigns

func (*CreateTopic) tag() tag { return createTopicTag }

func (c *CreateTopic) apply(a *applier) *Outcome {
	switch {
	case a.topicsByName[c.Name] != nil:
		return &Outcome{ErrTopicExists}
	case c.Partitions < 1 || a.topicsByUUID[c.UUID] != nil:
		return &Outcome{ErrMalformed}
	case len(a.partitions.rows)+int(c.Partitions) > MaxPartitions:
		return &Outcome{ErrTooManyPartitions}
	}
	n := a.changeCounters()
	n.LastTopic++
	c.ID = n.LastTopic
	a.putTopic(&c.Topic)
	return &Outcome{}
}

// putTopic stores a new version of a topic, and makes its new partitions.
func (a *applier) putTopic(t *Topic) {
	a.topics.put(t.ID, t)
	a.nameTopic(t)
	a.topicsVersion++
	for number := range t.Partitions {
		if p := t.Partition(number); a.partitions.get(p) == nil {
			a.partitions.put(p, new(partitionLog))
		}
	}
}

func (s *state) nameTopic(t *Topic) { s.topicsByName[t.Name], s.topicsByUUID[t.UUID] = t, t }

// DeleteTopic removes a topic and lets go of its extents.
type DeleteTopic struct{ ID TopicID }

// Code implements codec.Value.
func (d *DeleteTopic) Code(c *codec.Codec) { d.ID.Code(c) }

func (*DeleteTopic) tag() tag { return deleteTopicTag }

func (d *DeleteTopic) apply(a *applier) *Outcome {
	t := a.topics.get(d.ID)
	if t == nil {
		return &Outcome{ErrUnknownTopic}
	}
	for number := range t.Partitions {
		p := t.Partition(number)
		log := a.partitions.get(p)
		a.trim(p, log, log.Next)
		a.partitions.put(p, nil)
	}
	for key := range a.producers.rows {
		if key.Partition.Topic == t.ID {
			a.producers.put(key, nil)
		}
	}
	a.sweep()
	a.dropOffsetsOf(t.ID)
	a.topics.put(t.ID, nil)
	a.topicsVersion++
	delete(a.topicsByName, t.Name)
	delete(a.topicsByUUID, t.UUID)
	return &Outcome{}
}

// Topic finds a topic by name, or gives nil.
func (ix *Index) Topic(name string) *Topic {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return ix.state.topicsByName[name]
}

// TopicByUUID finds a topic by the id that clients see, or gives nil.
func (ix *Index) TopicByUUID(uuid [16]byte) *Topic {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return ix.state.topicsByUUID[uuid]
}

// TopicByID finds a topic by the index's own id, or gives nil.
func (ix *Index) TopicByID(id TopicID) *Topic {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return ix.state.topics.get(id)
}

// Topics lists every topic, by name.
func (ix *Index) Topics() []*Topic {
	ix.mu.RLock()
	topics := slices.Collect(maps.Values(ix.state.topicsByName))
	ix.mu.RUnlock()
	slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics
}

// TopicsVersion changes whenever a topic or an ACL does, or the index is restored.
func (ix *Index) TopicsVersion() uint64 {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return ix.state.topicsVersion
}
