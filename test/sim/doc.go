// Package sim tests whole frontends, in one process and on a fake clock, against
// stores and a peer network that fail as a seed says.
//
//	go test ./test/sim                              every test, with 1,000 schedules
//	go test ./test/sim -run Schedules -seeds 50000  more of them; -first picks the first seed
//	go test ./test/sim -run Schedules -seed 17 -v   one schedule, with its whole log
//
// A seed fixes the settings, the faults and what clients send. It does not fix
// how goroutines interleave or the frontends' own jitter, so add -count to
// bring back a rare failure.
//
// A cluster (cluster_test.go) is stores, a network and frontends, each of which
// is a series of processes. A workload (workload_test.go) runs actors against
// it, which note what they see in a history.History. To extend the schedules,
// add an actor to workload.start, a fault to faults, and what it must reach to
// requiredPaths.
package sim
