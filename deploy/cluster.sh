#!/usr/bin/env bash
# Runs MinIO, three frontends and HAProxy as plain processes on loopback, until
# Ctrl-C. `make cluster` installs and builds what it needs.
set -eu
cd "$(dirname "$0")/.."

dir=${CLUSTER_DIR:-varve-data/cluster}
# MinIO takes this port, and frontend n takes the four from base + 10n.
base=${BASE_PORT:-19000}
export LB_KAFKA=127.0.0.1:${KAFKA_PORT:-9092} LB_STATS=127.0.0.1:${STATS_PORT:-8404}
export LB_NATIVE=127.0.0.1:${NATIVE_PORT:-7092} LB_HTTP=127.0.0.1:${HTTP_PORT:-8092}

export MINIO_ROOT_USER=varve MINIO_ROOT_PASSWORD=varve-local-only MINIO_BROWSER=off MINIO_UPDATE=off
export AWS_ACCESS_KEY_ID=$MINIO_ROOT_USER AWS_SECRET_ACCESS_KEY=$MINIO_ROOT_PASSWORD AWS_EC2_METADATA_DISABLED=true
unset AWS_SESSION_TOKEN

pids=()

# start NAME COMMAND... gives the command its own process group. Ctrl-C then
# reaches only this script, which stops the frontends while they have a store.
start() {
	name=$1
	shift
	set -m
	"$@" >"$dir/$name.log" 2>&1 </dev/null &
	set +m
	pids=($! ${pids[@]+"${pids[@]}"})
	printf '  %-11s pid %s\n' "$name" $!
}

stop() {
	trap '' INT TERM HUP
	[ ${#pids[@]} -gt 0 ] || return 0
	echo "Stopping." || true
	for pid in "${pids[@]}"; do
		kill "$pid" 2>/dev/null || true
		wait "$pid" 2>/dev/null || true
	done
}
trap stop EXIT
trap 'exit 0' INT TERM HUP

# await COMMAND... waits until the command says that the latest process is up.
await() {
	for _ in $(seq 300); do
		kill -0 "${pids[0]}" 2>/dev/null || break
		"$@" >/dev/null 2>&1 && return
		sleep 0.1
	done
	echo "$name did not start; $dir/$name.log ends:" >&2
	tail -n 5 "$dir/$name.log" >&2
	exit 1
}

listening() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# HAProxy would share a port with another HAProxy rather than fail.
for port in "$base" "${LB_KAFKA#*:}" "${LB_NATIVE#*:}" "${LB_HTTP#*:}" "${LB_STATS#*:}"; do
	if listening "$port"; then
		echo "port $port is in use; stop what is listening there, or set KAFKA_PORT, NATIVE_PORT, HTTP_PORT, STATS_PORT or BASE_PORT" >&2
		exit 1
	fi
done

mkdir -p "$dir/minio/varve" # on a single drive, a top-level directory is a bucket
start minio .tools/bin/minio server --address "127.0.0.1:$base" "$dir/minio"
await listening "$base"

for n in 1 2 3; do
	kafka=127.0.0.1:$((base + 10 * n)) http=$((base + 10 * n + 1)) peer=127.0.0.1:$((base + 10 * n + 2))
	native=127.0.0.1:$((base + 10 * n + 3))
	export "FRONTEND_${n}_KAFKA=$kafka" "FRONTEND_${n}_HTTP_PORT=$http"
	export "FRONTEND_${n}_NATIVE=$native" "FRONTEND_${n}_HTTP=127.0.0.1:$http"
	start "frontend-$n" bin/varve serve --bucket "minio://127.0.0.1:$base/varve?tls=false" --data-dir "$dir/frontend-$n" \
		--kafka-listen "$kafka" --native-listen "$native" --http-listen "127.0.0.1:$http" --peer-listen "$peer" \
		--advertise "$LB_KAFKA" --proxy-protocol --drain-delay 1s
	await bin/varve health --http-listen "127.0.0.1:$http"
done

start haproxy .tools/bin/haproxy -db -f deploy/haproxy.cfg
await bin/varve health --http-listen "$LB_STATS"

cat <<END

  Kafka       $LB_KAFKA
  Native      $LB_NATIVE
  HTTP        http://$LB_HTTP
  Statistics  http://$LB_STATS/stats
  Logs, data  $dir

  Kill any frontend, and the others carry on. Ctrl-C stops them all.

END
wait
