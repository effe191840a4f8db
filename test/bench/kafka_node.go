package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"varve/cmd/varve/workload"
	"varve/test/certs"
	"varve/test/rig"
)

// kafkaJVM is the heap and the flags of Kafka's own start scripts.
const kafkaJVM = "KAFKA_JVM_OPTS=-Xms1g -Xmx1g -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 " +
	"-XX:InitiatingHeapOccupancyPercent=35 -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15 -Djava.awt.headless=true"

// kafkaNode is one Apache Kafka, with a plain listener and a TLS one. Whether it
// syncs is a setting of each topic, so both of its systems share one warm JVM.
type kafkaNode struct {
	*rig.Process
	rig           *rig.Rig
	plain, secure rig.Endpoint
	logs          string
	args          []string
	topics        int
}

func newKafkaNode(r *rig.Rig) (k *kafkaNode, err error) {
	dir := filepath.Join(r.Dir, "kafka")
	k = &kafkaNode{rig: r, logs: filepath.Join(dir, "logs"), args: []string{dir}}
	var controller string
	for _, addr := range []*string{&k.plain.KafkaAddr, &controller, &k.secure.KafkaAddr} {
		if *addr, err = r.Addr(); err != nil {
			return nil, err
		}
	}
	for _, addr := range []string{k.plain.KafkaAddr, controller} {
		_, port, _ := net.SplitHostPort(addr) // the rig made the address
		k.args = append(k.args, port)
	}
	k.args = append(k.args, "log.segment.delete.delay.ms=100", "log.initial.task.delay.ms=100") // so that a case leaves nothing to the next
	return k, nil
}

func (k *kafkaNode) addTLS() error {
	ca := certs.New(certsHost{k.rig.Dir})
	pair, store := ca.Server(), filepath.Join(k.rig.Dir, "keystore.pem")
	key, errKey := os.ReadFile(pair.KeyFile)
	cert, errCert := os.ReadFile(pair.CertFile)
	k.secure.Options = []kgo.Opt{kgo.DialTLSConfig(ca.ClientConfig())}
	k.args = append(k.args, "ssl.keystore.type=PEM", "ssl.keystore.location="+store,
		fmt.Sprintf("listeners=PLAINTEXT://%s,SSL://%s,CONTROLLER://127.0.0.1:%s", k.plain.KafkaAddr, k.secure.KafkaAddr, k.args[2]),
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT")
	return errors.Join(errKey, errCert, os.WriteFile(store, append(key, cert...), 0o600))
}

func (k *kafkaNode) launch() error {
	script, err := rig.Tool("kafka-node")
	if err == nil {
		k.Process, err = k.rig.Run(script, k.args, []string{kafkaJVM})
	}
	return err
}

// system makes a topic that syncs every batch, or one that never does.
func (k *kafkaNode) system(ctx context.Context, name string, partitions int32, sh shape) (*system, error) {
	k.topics++
	topic := fmt.Sprintf("%s.%d", mainTopic, k.topics)
	y := &system{name: name, Endpoint: k.plain, process: k.Process, dirs: []string{k.logs}}
	y.digest = func(context.Context) error { return nil }
	y.remove = func(ctx context.Context) error { return k.deleteTopic(ctx, topic) }
	if sh.tls {
		y.Endpoint = k.secure
	}
	settings := map[string]*string{}
	if name == kafkaFlush {
		settings["flush.messages"] = new("1")
	}
	return y, y.createTopic(ctx, topic, partitions, sh.payloads, settings)
}

// deleteTopic waits until the files are gone.
func (k *kafkaNode) deleteTopic(ctx context.Context, topic string) error {
	client, err := k.plain.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).DeleteTopic(ctx, topic); err != nil {
		return fmt.Errorf("delete topic %s: %w", topic, err)
	}
	for {
		left, err := filepath.Glob(filepath.Join(k.logs, topic+"-*"))
		if err != nil || len(left) == 0 {
			return err
		}
		if err := workload.Sleep(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("%d partitions of %s are still on disk: %w", len(left), topic, err)
		}
	}
}

// warmKafka gives the node that all cases share, which the first one starts.
func (s *session) warmKafka() (*kafkaNode, error) {
	if s.kafka != nil {
		return s.kafka, nil
	}
	r, err := rig.New(s.binary)
	if err != nil {
		return nil, err
	}
	k, err := newKafkaNode(r)
	if err == nil {
		err = k.addTLS()
	}
	if err == nil {
		_, err = firstAnswer(s.ctx, k.plain, k.launch)
	}
	if err == nil {
		err = s.exercise(k)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start Kafka: %w%s", err, r.Logs()), r.Close())
	}
	s.kafka = k
	return k, nil
}

// exercise gets the JVM to compile the paths of produce and fetch. That takes
// many calls, so small requests do more for it than a flood.
func (s *session) exercise(k *kafkaNode) error {
	for _, name := range []string{kafkaDefaults, kafkaFlush} {
		y, err := k.system(s.ctx, name, 16, shape{payloads: s.payloads})
		if err != nil {
			return err
		}
		load := workload.Tail{Groups: []string{y.topic.Name}, PerSecond: 5000, Records: int(5000 * s.scaled(6*time.Second).Seconds())}
		if _, err := y.cursor.Tail(s.ctx, load); err != nil {
			return err
		}
		for range 5 {
			if _, err := y.topic.Flood(s.ctx, s.burst(1, recordSize)); err != nil {
				return err
			}
			if _, err := y.cursor.CatchUp(s.ctx); err != nil {
				return err
			}
		}
		if err := y.remove(s.ctx); err != nil {
			return err
		}
	}
	return nil
}

// closeKafka ends the shared node, if there is one.
func (b *bench) closeKafka() error {
	if b.kafka == nil {
		return nil
	}
	defer func() { b.kafka = nil }()
	return b.kafka.rig.Close()
}
