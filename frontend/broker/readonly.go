package broker

import "varve/storage/journal"

// ErrReadOnly refuses every change on a read-only frontend, but for those to its
// own groups and offsets. Trying again does not help.
var ErrReadOnly = journal.ErrReadOnly

// checkWritable gives ErrReadOnly on a read-only frontend.
func (b *Broker) checkWritable() error {
	if b.journal.ReadOnly() {
		return ErrReadOnly
	}
	return nil
}
