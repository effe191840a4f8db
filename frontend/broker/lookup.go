package broker

import (
	"errors"

	"varve/index"
)

// TopicRef names a topic by Name or, if that is empty, by UUID.
type TopicRef struct {
	Name string
	UUID [16]byte
}

// PartitionRef names a partition as clients do.
type PartitionRef struct {
	Topic  TopicRef
	Number int32
}

// findTopic looks in the local index only, for a topic on which the client has a
// permission. A name is judged first, so a refusal does not tell whether it is in use.
func (c *Client) findTopic(op index.Operation, ref TopicRef) (*index.Topic, error) {
	t, name := c.lookUp(ref)
	if name != "" {
		if err := c.authorizeTopic(op, ref, name); err != nil {
			return nil, err
		}
	}
	if t == nil {
		return nil, index.ErrUnknownTopic
	}
	return t, nil
}

// lookUp gives a topic, or nil, and its name if that is known. It judges nothing.
func (b *Broker) lookUp(ref TopicRef) (t *index.Topic, name string) {
	if ref.Name != "" {
		return b.index.Topic(ref.Name), ref.Name
	}
	if t = b.index.TopicByUUID(ref.UUID); t != nil {
		name = t.Name
	}
	return t, name
}

// findPartition is findTopic for a partition.
func (c *Client) findPartition(op index.Operation, ref PartitionRef) (*index.Topic, index.Partition, error) {
	t, err := c.findTopic(op, ref.Topic)
	if err != nil {
		return nil, index.Partition{}, err
	}
	if ref.Number < 0 || ref.Number >= t.Partitions {
		return nil, index.Partition{}, index.ErrUnknownPartition
	}
	return t, t.Partition(ref.Number), nil
}

// findBounds is for a client that may read the partition.
func (c *Client) findBounds(ref PartitionRef) (index.Partition, index.Bounds, error) {
	_, partition, err := c.findPartition(index.OpRead, ref)
	if err != nil {
		return partition, index.Bounds{}, err
	}
	bounds, err := c.index.Bounds(partition)
	return partition, bounds, err
}

// inDoubt reports whether a barrier could change what findPartition gives.
func (c *Client) inDoubt(op index.Operation, ref PartitionRef) bool {
	_, _, err := c.findPartition(op, ref)
	return mayBeLag(err)
}

// mayBeLag reports whether an answer could be due to a local index that is
// behind. Such an answer is given only after a barrier.
func mayBeLag(err error) bool {
	return err != nil && (errors.Is(err, index.ErrUnknownTopic) || errors.Is(err, index.ErrUnknownPartition) || errors.Is(err, index.ErrOffsetOutOfRange) ||
		errors.Is(err, index.ErrUnknownProducer) || errors.Is(err, ErrForbidden))
}
