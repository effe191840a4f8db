package index

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"varve/storage/codec"
	"varve/storage/journal"
	"varve/storage/segment"
)

// state is the replicated state, and what is derived from it for speed. All of
// it is in memory but for saved pages of extents and settled segments, which
// grow with what is retained.
type state struct {
	db     database
	tables map[byte]anyTable

	epoch  uint64                // counts captures of unsaved rows
	damage atomic.Pointer[error] // the first failed read of db

	counters   table[none, counters, *none, *counters]
	topics     table[TopicID, Topic, *TopicID, *Topic]
	partitions table[Partition, partitionLog, *Partition, *partitionLog]
	pages      table[pageKey, page, *pageKey, *page]
	segments   table[segment.ID, Segment, *segment.ID, *Segment]
	series     table[seriesKey, series, *seriesKey, *series]
	producers  table[producerKey, producer, *producerKey, *producer]
	groups     table[Name, Group, *Name, *Group]
	members    table[memberKey, Member, *memberKey, *Member]
	offsets    table[offsetKey, StoredOffset, *offsetKey, *StoredOffset]

	transactions table[Name, Transaction, *Name, *Transaction]
	aborts       table[pageKey, Abort, *pageKey, *Abort]
	staged       table[stagedKey, StoredOffset, *stagedKey, *StoredOffset]

	acls   table[ACL, none, *ACL, *none]
	access access

	users table[Name, User, *Name, *User]
	realm table[none, realm, *none, *realm]

	quotas table[Entity, Rates, *Entity, *Rates]

	topicsByName  map[string]*Topic
	topicsByUUID  map[[16]byte]*Topic
	topicsVersion uint64
	membersOf     sets[Name, Name]
	offsetsOf     sets[Name, Partition]
	transactional map[int64]Name // by producer id
	stagedBy      sets[int64, offsetKey]
	stagersOf     sets[offsetKey, int64]
	// litter is the pages below their partition's start, or of none, ascending.
	litter map[Partition][]pageSummary
	usage  Usage
	room   capacity
}

// newState loads a database. The tags are part of the checkpoint format.
func newState(db database) (*state, error) {
	s := &state{db: db, tables: map[byte]anyTable{}, epoch: 1, topicsByName: map[string]*Topic{}, topicsByUUID: map[[16]byte]*Topic{}}
	s.room = capacity{MaxOffsets, MaxProducers}
	s.counters.init(s, 'c')
	s.topics.init(s, 't')
	s.partitions.init(s, 'l')
	s.pages.init(s, 'x')
	s.segments.init(s, 's')
	s.series.init(s, 'n')
	s.producers.init(s, 'p')
	s.groups.init(s, 'g')
	s.members.init(s, 'm')
	s.offsets.init(s, 'o')
	s.transactions.init(s, 'T')
	s.aborts.init(s, 'A')
	s.staged.init(s, 'O')
	s.users.init(s, 'u')
	s.realm.init(s, 'U')
	s.quotas.init(s, 'q')

	s.acls.init(s, 'a')
	s.access = access{map[accessKey]*patterns{}, census{}}
	s.acls.loaded = func(acl ACL, _ *none) { s.access.set(acl, true) }

	s.transactional, s.stagedBy, s.stagersOf = map[int64]Name{}, sets[int64, offsetKey]{}, sets[offsetKey, int64]{}
	s.transactions.loaded = func(name Name, t *Transaction) { s.transactional[t.Producer.ID] = name }
	s.staged.loaded = func(key stagedKey, row *StoredOffset) {
		s.noteStaged(key, true)
		s.room.offsets -= row.weight()
	}
	aborts := map[Partition][]Abort{}
	s.aborts.cold = func(*Abort) bool { return true } // each partition's log has them in order
	s.aborts.loaded = func(key pageKey, abort *Abort) { aborts[key.Partition] = append(aborts[key.Partition], *abort) }

	s.membersOf, s.offsetsOf = sets[Name, Name]{}, sets[Name, Partition]{}
	s.members.loaded = func(key memberKey, _ *Member) { s.membersOf.set(key.Group, key.ID, true) }
	s.offsets.loaded = func(key offsetKey, row *StoredOffset) {
		s.offsetsOf.set(key.Group, key.Partition, true)
		s.room.offsets -= row.weight()
	}
	s.topics.loaded = func(_ TopicID, t *Topic) { s.nameTopic(t) }
	s.segments.cold = (*Segment).atRest
	s.segments.loaded = func(id segment.ID, row *Segment) { s.usage.count(id, row, +1) }
	s.pages.cold = func(*page) bool { return true }
	directories := map[Partition][]pageSummary{}
	s.pages.loaded = func(key pageKey, p *page) {
		directories[key.Partition] = append(directories[key.Partition], p.summary())
	}

	err := db.each(func(key, value []byte) error {
		t := s.tables[key[0]]
		if t == nil {
			return fmt.Errorf("table %q: %w", key[0], codec.ErrNewer)
		}
		return t.load(bytes.Clone(key), bytes.Clone(value))
	})
	s.litter = map[Partition][]pageSummary{}
	for p, pages := range directories {
		slices.SortFunc(pages, func(a, b pageSummary) int { return cmp.Compare(a.base, b.base) })
		if log := s.partitions.get(p); log != nil {
			log.pages = pages
			s.discardPages(p, log)
		} else {
			s.litter[p] = pages
		}
	}
	for p, log := range s.partitions.rows {
		log.aborts = aborts[p]
		slices.SortFunc(log.aborts, func(a, b Abort) int { return cmp.Compare(a.Marker, b.Marker) })
	}
	return s, err
}

func (s *state) noteDamage(err error) {
	if err != nil {
		s.damage.CompareAndSwap(nil, &err)
	}
}

// err is set once a read of the database has failed. Nothing that was looked
// up since can be believed.
func (s *state) err() error {
	if err := s.damage.Load(); err != nil {
		return fmt.Errorf("the local index is damaged: %w", *err)
	}
	return nil
}

// none is the key of a table with one row.
type none struct{}

func (*none) Code(*codec.Codec) {}

type counters struct {
	LastTopic TopicID
	// ReleasedBelow is just past the last inline segment that was forgotten, or
	// where most objects last were: history before it is worth collecting.
	ReleasedBelow journal.Position
}

func (n *counters) Code(c *codec.Codec) {
	n.LastTopic.Code(c)
	codec.Uint(c, &n.ReleasedBelow)
}

// changeCounters gives the counters, marked as changed.
func (s *state) changeCounters() *counters {
	n := cmp.Or(s.counters.get(none{}), new(counters))
	s.counters.put(none{}, n)
	return n
}
