package index

// The tables below are in every frontend's memory. Their limits are rules of apply.
const (
	// MaxOffsets bounds committed and staged offsets. One counts again for each
	// offsetWeightBytes of its metadata.
	MaxOffsets        = 2_000_000
	offsetWeightBytes = 256
	// MaxProducers bounds the pairs of an idempotent producer and a partition it wrote to.
	MaxProducers = 2_000_000
)

// capacity is how much more the state can take. It follows from the rows alone.
type capacity struct {
	offsets      int // left
	maxProducers int
}

func (o *StoredOffset) weight() int {
	if o == nil {
		return 0
	}
	return 1 + len(o.Metadata)/offsetWeightBytes
}

// roomForOffset lets a group move an offset that it has, however full the cluster.
func (s *state) roomForOffset(key stagedKey, mode BatchMode, row *StoredOffset) Refusal {
	replaced := s.offsets.get(key.offsetKey).weight()
	if mode != Plain {
		// The overshoot is at most one staged row for each committed one.
		if replaced = s.staged.get(key).weight(); len(s.stagersOf[key.offsetKey]) == 0 {
			replaced = s.offsets.get(key.offsetKey).weight()
		}
	}
	if more := row.weight() - replaced; more > max(s.room.offsets, 0) {
		return ErrTooManyOffsets
	}
	return 0
}

// roomForProducer is given the producer's row, if it has one.
func (s *state) roomForProducer(p *producer) Refusal {
	if p == nil && len(s.producers.rows) >= s.room.maxProducers {
		return ErrTooManyProducers
	}
	return 0
}

// CrowdedWithProducers reports whether three quarters of MaxProducers are in use.
func (ix *Index) CrowdedWithProducers() bool {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	return 4*len(ix.state.producers.rows) >= 3*ix.state.room.maxProducers
}
