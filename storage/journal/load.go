package journal

// load lets frontends compare their numbers of client connections. It is soft
// state, carried over peer links.
type load struct {
	count func() int
	mean  int
}

// CountLoad sets how this frontend counts its connections. Call it before Start.
func (j *Journal) CountLoad(count func() int) { j.count = count }

// MeanLoad is the number of connections that each frontend would have if they
// were spread evenly, rounded up, as of a few seconds ago. It reports false
// while that is not known.
func (j *Journal) MeanLoad() (int, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.mean, j.route != nil && j.mean > 0
}

func (j *Journal) shareLoad() {
	j.mu.Lock()
	r := j.route
	j.mu.Unlock()
	if r != nil && j.count != nil {
		r.reportLoad(j.count())
	}
}

func (j *Journal) setMeanLoad(mean int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.mean = mean
}
