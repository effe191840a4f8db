// Command go obeys the commands of ../../doc.go with the Go library that its
// first argument names. It is a module of its own, so that Varve does not
// depend on sarama or kafka-go.
package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

type record struct{ key, value []byte }

type library interface {
	produce(ctx context.Context, codec string, records []record) error
	// consume returns nil once the context has ended and it has left the group.
	consume(ctx context.Context, group, protocol string) error
}

type target struct{ address, topic string }

func main() {
	if err := obey(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func obey(args []string) error {
	if len(args) != 6 {
		return fmt.Errorf("want a library and five words, got %q", args)
	}
	to := target{address: args[2], topic: args[3]}
	l := map[string]library{"franz-go": franzGo(to), "sarama": saramaGo(to), "kafka-go": kafkaGo(to)}[args[0]]
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	switch {
	case l != nil && args[1] == "produce":
		records, err := readRecords(args[5])
		if err != nil {
			return err
		}
		return l.produce(ctx, args[4], records)
	case l != nil && args[1] == "consume":
		return l.consume(ctx, args[4], args[5])
	}
	return fmt.Errorf("unknown library or command in %q", args)
}

func readRecords(file string) (records []record, err error) {
	lines, err := os.ReadFile(file)
	for line := range bytes.FieldsSeq(lines) {
		key, value, _ := bytes.Cut(line, []byte(":"))
		records = append(records, record{key, value})
	}
	return records, err
}

func show(partition int, key, value []byte) { fmt.Printf("record %d %s:%s\n", partition, key, value) }
