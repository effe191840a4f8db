// Package clients runs other people's Kafka clients, tools and tests against
// one cluster of three frontends, through its balancer.
//
// Each library has a small program under programs/, and all obey two commands:
//
//	produce ADDRESS TOPIC CODEC FILE
//	consume ADDRESS TOPIC GROUP PROTOCOL
//
// The first sends each line of the file, KEY:VALUE, and exits with status 0 once
// its library calls them sent. The second joins the group with the "classic" or the
// "consumer" protocol, prints "record PARTITION KEY:VALUE" for each record, and
// leaves on SIGTERM. Apart from the codec, the protocol and starting a new group
// at the earliest offset, a program leaves its library's settings alone.
//
// Kafka Streams, Connect and MirrorMaker run here too.
//
//	go test -tags e2e ./test/e2e/clients [-run /LIBRARY] [-etl-records N]
package clients
