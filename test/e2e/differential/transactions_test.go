//go:build e2e

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

func transactionsBeforeKIP890(s *script) { transactions(s, false) }
func transactionsWithKIP890(s *script)   { transactions(s, true) }

func transactions(s *script, kip890 bool) {
	isolation(s.transactor(kip890, "reader"))
	retries(s.transactor(kip890, "retry"))
	lateBatches(s.transactor(kip890, "late"))
	wrongStates(s.transactor(kip890, "state"))
	fencing(s.transactor(kip890, "fence"))
	stagedOffsets(s.transactor(kip890, "offsets"))
	timeouts(s.transactor(kip890, "timeout"))
}

func isolation(p *transactor) {
	other := p.transactor(p.kip890, "other")
	other.topic = p.topic
	p.step("open")
	p.produce(p.topic, 0, plain(past))
	p.write(0, 1)
	p.produce(p.topic, 0, plain(past+5))
	p.show()
	p.describe()
	p.step("search by time in an open transaction")
	for _, time := range []int64{past, past + 5} {
		req := listOffsetsRequest(p.topic, 0, time)
		req.IsolationLevel = readCommitted
		p.ask(req)
	}
	p.step("producers in an open transaction")
	p.ask(&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.topic.name, Partitions: []int32{0, 1}}}})
	p.step("abort behind an open transaction")
	other.write(0)
	other.abort()
	p.show()
	p.step("commit")
	p.commit()
	p.show()
	p.fetch(p.topic, 1, 0)
	p.describe()
	p.step("interleaved aborts")
	p.write(0)
	other.write(0)
	p.write(0)
	p.abort()
	p.show()
	other.abort()
	p.write(0)
	p.commit()
	p.describe()
	for offset := range int64(20) {
		p.step("read from %d", offset)
		p.fetchAt(readCommitted, offset)
	}
	p.step("delete into an aborted transaction")
	p.deleteRecords(p.topic, 0, 12)
	p.fetchAt(readCommitted, 12)
}

func retries(p *transactor) {
	p.step("batch sent again")
	p.write(0)
	p.sendBatch(0, 0)
	p.step("gap in the sequence")
	p.sendBatch(0, 5)
	p.step("commit sent again")
	before := p.copy()
	p.commit()
	before.copy().commit()
	p.step("abort after the commit")
	before.copy().abort()
	p.step("abort sent again")
	p.write(0)
	before = p.copy()
	p.abort()
	before.copy().abort()
	p.step("commit after the abort")
	before.copy().commit()
	p.show()
	p.step("new epoch asked for again")
	before = p.copy()
	p.init()
	before.init()
	p.describe()
}

func lateBatches(p *transactor) {
	p.write(0)
	before := p.copy()
	p.commit()
	p.step("batch sent again after the commit")
	before.sendBatch(0, 0)
	p.step("new batch after the commit")
	before.sendBatch(0, 2)
	p.step("what late batches left")
	p.show()
}

func wrongStates(p *transactor) {
	p.step("commit of nothing")
	p.commit()
	p.step("abort of nothing")
	p.abort()
	p.step("batch that is not transactional, in a transaction")
	p.write(0)
	p.produce(p.topic, 0, sequenced(p.producer, p.epoch, 2, 1))
	p.step("batch for a partition that was not added")
	p.sendBatch(1, 0)
	p.step("offsets of a group that was not added")
	p.request(p.stageRequest(p.group("unadded"), 0, 1))

	stranger, early, unknown := p.copy(), p.copy(), p.copy()
	stranger.producer, early.epoch, unknown.id = 1<<40, p.epoch+5, p.name("unknown")
	tryAll("another producer id", stranger)
	tryAll("later epoch", early)
	tryAll("unknown transactional id", unknown)
	p.step("commit after the refusals")
	p.commit()
	p.show()
}

// tryAll makes a step of each request that belongs to a transaction.
func tryAll(who string, p *transactor) {
	g := p.group("refused")
	p.step("%s adds a partition", who)
	p.addPartitions(1)
	p.step("%s adds a group", who)
	p.addGroup(g)
	p.step("%s writes", who)
	p.sendBatch(0, p.sequences[0])
	p.step("%s commits offsets", who)
	p.request(p.stageRequest(g, 0, 1))
	p.step("%s commits", who)
	p.copy().commit()
	p.step("%s aborts", who)
	p.copy().abort()
}

func fencing(zombie *transactor) {
	s, g := zombie.script, zombie.group("fence")
	s.step("take over between transactions")
	zombie = zombie.successor()
	zombie.init()
	zombie.write(0)
	zombie.stage(g, 7)

	s.step("take over an open transaction")
	heir := zombie.successor()
	heir.init()
	s.await("the abort", func() bool {
		if heir.producer < 0 {
			heir.init()
		}
		return heir.producer >= 0
	})
	s.step("what the fenced producer left")
	heir.show()
	heir.showOffsets(g)
	tryAll("fenced producer", zombie)
	s.step("fenced producer asks for a new epoch")
	zombie.init()
	s.step("fenced producer in old versions")
	for _, old := range []struct {
		key  kmsg.Key
		last int16 // without PRODUCER_FENCED
		ask  func()
	}{
		{kmsg.InitProducerID, 3, zombie.init},
		{kmsg.AddPartitionsToTxn, 1, func() { zombie.addPartitions(0) }},
		{kmsg.AddOffsetsToTxn, 1, func() { zombie.addGroup(g) }},
		{kmsg.EndTxn, 1, zombie.commit},
	} {
		s.at(old.key, old.last)
		old.ask()
	}
}

func stagedOffsets(p *transactor) {
	g := p.group("offsets")
	p.step("offsets wait")
	p.stage(g, 5)
	p.showOffsets(g)
	p.step("all stable offsets")
	all := offsetFetchRequest(g, nil)
	all.RequireStable = true
	p.ask(all)
	p.step("offsets committed")
	p.commit()
	p.showOffsets(g)
	p.step("offsets aborted")
	p.stage(g, 6)
	p.showOffsets(g)
	p.abort()
	p.showOffsets(g)
	p.step("offsets overtaken by a plain commit")
	p.stage(g, 7)
	p.commitOffsets(commitRequest(g, p.topic, 0, 8))
	p.commit()
	p.showOffsets(g)
	p.step("offsets of an unknown partition")
	p.stage(g, 9)
	p.request(p.stageRequest(g, 2, 1))

	p.step("offsets of a member")
	m := p.member("a", g, p.topic)
	m.join()
	m.sync(m)
	as := func(member string, generation int32) {
		req := p.stageRequest(g, 0, int64(len(p.steps)))
		req.MemberID, req.Generation = member, generation
		p.request(req)
	}
	as(m.id, m.generation)
	p.step("offsets of another generation")
	as(m.id, m.generation+1)
	p.step("offsets of an unknown member")
	as("nobody", m.generation)
	p.step("offsets of no member")
	as("", -1)
	p.commit()
	p.showOffsets(g)
}

func timeouts(p *transactor) {
	for _, timeout := range []int32{0, 15*60_000 + 1} {
		p.step("timeout of %d ms", timeout)
		p.initWithin(timeout)
	}
	p.step("timed out")
	p.initWithin(1)
	p.await("the abort", func() bool { // the timeout may strike at any point
		if p.describe().State == "Empty" {
			p.addPartitions(0)
		}
		return p.describe().State == "CompleteAbort"
	})
	p.describe()
	p.show()
	tryAll("timed-out producer", p)
	p.step("timed-out producer asks for a new epoch")
	p.init()
}

func transactionRequests(s *script) {
	p, g := s.transactor(false, "p"), s.group("g")
	for range s.eachVersion(kmsg.FindCoordinator) {
		s.ask(&kmsg.FindCoordinatorRequest{CoordinatorKey: p.id, CoordinatorKeys: []string{p.id}, CoordinatorType: 1})
	}
	for range s.eachVersion(kmsg.InitProducerID) {
		p.init()
	}
	for range s.eachVersion(kmsg.AddPartitionsToTxn) {
		p.addPartitions(0)
		p.addPartitions(1, 2)
		p.describe()
	}
	for range s.eachVersion(kmsg.AddOffsetsToTxn) {
		p.addGroup(g)
	}
	for version := range s.eachVersion(kmsg.TxnOffsetCommit) {
		p.stage(g, int64(version))
		p.commit()
		p.showOffsets(g)
	}
	for version := range s.eachVersion(kmsg.EndTxn) {
		p.write(0)
		p.end(version%2 == 0)
	}
	for range s.eachVersion(kmsg.Fetch) {
		p.fetchAt(readCommitted, 0)
	}
	listings(p)
}

func listings(ended *transactor) {
	type request = kmsg.ListTransactionsRequest
	s := ended.script
	s.transactor(true, "idle")
	open := s.transactor(true, "open")
	open.write(0, 1)
	s.step("describe several")
	s.ask(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{ended.id, open.id, s.name("idle"), s.name("unknown")}})
	s.step("describe none")
	s.ask(new(kmsg.DescribeTransactionsRequest))
	s.step("describe the empty id")
	s.ask(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{""}})
	for range s.eachVersion(kmsg.ListTransactions) {
		s.listTransactions(func(*request) {})
	}
	list := func(name string, change func(*request)) {
		s.step("list by %s", name)
		s.listTransactions(change)
	}
	list("state", func(r *request) { r.StateFilters = []string{"Ongoing", "PrepareCommit", "Asleep"} })
	list("producer", func(r *request) { r.ProducerIDFilters = []int64{ended.producer} })
	list("duration", func(r *request) { r.DurationFilterMillis = hour })
	list("pattern", func(r *request) { r.TransactionalIDPattern = new(".*-(idle|ope)") })
	list("a bad pattern", func(r *request) { r.TransactionalIDPattern = new("(") })
}
