#!/bin/sh
# Runs one of Apache Kafka's tools by its usual name, or any class or Java
# source file with Kafka's jars on the class path:
#
#   .tools/bin/kafka topics --bootstrap-server 127.0.0.1:9092 --list
#   .tools/bin/kafka Example.java
#
# KAFKA_JVM_OPTS replaces the flags below, which trade peak speed for a quick
# start. KAFKA_OPTS adds to them, and CLASSPATH to the jars.
set -eu

# This file and its link in .tools/bin both lie two levels below the root.
libs=$(cd "$(dirname "$0")/../.." && pwd)/.tools/kafka/libs
quick="-Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData"
tools=org.apache.kafka.tools

name=${1:-}
name=${name#kafka-}
case $name in connect-*) libs=${libs%/libs}/connect ;; esac

if [ ! -d "$libs" ]; then
	echo "Kafka is missing: run test/install-tools.sh kafka" >&2
	exit 1
fi

case ${name%.sh} in
acls) main=$tools.AclCommand ;;
broker-api-versions) main=$tools.BrokerApiVersionsCommand ;;
cluster) main=$tools.ClusterTool ;;
configs) main=$tools.ConfigCommand ;;
connect-distributed) main=org.apache.kafka.connect.cli.ConnectDistributed ;;
connect-mirror-maker) main=org.apache.kafka.connect.mirror.MirrorMaker ;;
connect-standalone) main=org.apache.kafka.connect.cli.ConnectStandalone ;;
console-consumer) main=$tools.consumer.ConsoleConsumer ;;
console-producer) main=$tools.ConsoleProducer ;;
consumer-groups) main=$tools.consumer.group.ConsumerGroupCommand ;;
consumer-perf-test) main=$tools.ConsumerPerformance ;;
delete-records) main=$tools.DeleteRecordsCommand ;;
e2e-latency) main=$tools.EndToEndLatency ;;
get-offsets) main=$tools.GetOffsetShell ;;
groups) main=$tools.GroupsCommand ;;
log-dirs) main=$tools.LogDirsCommand ;;
producer-perf-test) main=$tools.ProducerPerformance ;;
server-start) main=kafka.Kafka ;;
storage) main=kafka.tools.StorageTool ;;
streams-application-reset) main=$tools.StreamsResetter ;;
topics) main=$tools.TopicCommand ;;
transactions) main=$tools.TransactionsCommand ;;
verifiable-consumer) main=$tools.VerifiableConsumer ;;
verifiable-producer) main=$tools.VerifiableProducer ;;
*.*) main=$1 ;;
*)
	echo "usage: $0 TOOL|CLASS|FILE.java [ARGUMENT...], where TOOL is one of:" >&2
	sed -n 's/^\([a-z0-9-]*\)) main=.*/  \1/p' "$0" >&2
	exit 2
	;;
esac
shift

# shellcheck disable=SC2086 # the options are lists of words
exec java ${KAFKA_JVM_OPTS:-$quick} -Dorg.slf4j.simpleLogger.defaultLogLevel=warn ${KAFKA_OPTS:-} \
	-cp "$libs/*${CLASSPATH:+:$CLASSPATH}" "$main" "$@"
