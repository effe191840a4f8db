#!/bin/sh
# Runs the reference, one Apache Kafka node in KRaft mode, on loopback and in
# the foreground. It keeps its data in DIR, and later settings override earlier.
set -eu

if [ $# -lt 3 ]; then
	echo "usage: $0 DIR PORT CONTROLLER_PORT [SETTING=VALUE...]" >&2
	exit 2
fi
kafka=$(cd "$(dirname "$0")/../.." && pwd)/test/kafka/tool.sh
dir=$1 port=$2 controller_port=$3
shift 3

mkdir -p "$dir"
settings=$dir/server.properties
cat >"$settings" <<END
process.roles=broker,controller
node.id=1
log.dirs=$dir/logs
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:$controller_port
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=8388608
END
printf '%s\n' "$@" >>"$settings"

[ -e "$dir/logs/meta.properties" ] ||
	"$kafka" storage format --ignore-formatted --cluster-id cmVmZXJlbmNlLWthZmthLQ --config "$settings"
exec "$kafka" server-start "$settings"
