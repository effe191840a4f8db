package objstore

import (
	"strings"
	"sync/atomic"
)

// bill counts attempts in the two classes that S3 charges for. Deletions are free.
type bill struct{ writes, reads atomic.Int64 }

func (b *bill) note(op operation) {
	switch {
	case op.writes() || op == opList:
		b.writes.Add(1)
	case op != opDelete:
		b.reads.Add(1)
	}
}

// Billed gives the requests sent so far that a bucket charges for: PUTs and LISTs,
// and GETs. For etcd there are none.
func (s *Store) Billed() (writes, reads int64) {
	if strings.HasPrefix(s.String(), "etcd:") {
		return 0, 0
	}
	return s.bill.writes.Load(), s.bill.reads.Load()
}
