#!/bin/sh
# Makes the named tools available as .tools/bin/NAME, or says what is missing.
# A tool that is already there costs nothing, so make runs this every time.
set -eu

usage="usage: $0 [minio] [golangci-lint] [kcat] [haproxy] [kafka] [etcd] [docker-compose] [python-clients] [node-clients] [protoc] [govulncheck] [helm] [chromium] [tsc] [promtool]"
lint_version=2.12.2
vuln_version=1.10.0
protobuf_version=7.35.1
typescript_version=7.1.2

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
programs=$tools/../test/e2e/clients/programs
PATH=$PATH:/usr/sbin:/sbin

have() { command -v "$1" >/dev/null 2>&1; }

missing() {
	echo "$1 is missing: $2" >&2
	exit 1
}

link_from_path() { have "$1" && ln -sf "$(command -v "$1")" "$tools/bin/$1"; }

# from_conda NAME PACKAGE
from_conda() {
	have micromamba &&
		micromamba create --quiet --yes --prefix "$tools/$1" --channel conda-forge "$2" >&2 &&
		ln -sf "../$1/bin/$1" "$tools/bin/$1"
}

from_apt() {
	have apt-get && [ "$(id -u)" = 0 ] &&
		apt-get update -qq >&2 &&
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1" >&2 &&
		link_from_path "$1"
}

# from_deb NAME PACKAGE takes one program from a package that, installed, would start a server.
from_deb() {
	have apt-get && mkdir -p "$tools/$1" &&
		(cd "$tools/$1" && apt-get download -qq "$2" >&2 && dpkg-deb --extract "$2"_*.deb . && rm "$2"_*.deb) &&
		[ -x "$tools/$1/usr/bin/$1" ] && ln -sf "../$1/usr/bin/$1" "$tools/bin/$1"
}

from_maven() {
	have java && have mvn && rm -rf "$tools/kafka" &&
		copy_jars pom.xml libs && copy_jars connect.xml connect &&
		ln -sf ../../test/kafka/node.sh "$tools/bin/kafka-node" &&
		ln -sf ../../test/kafka/tool.sh "$tools/bin/kafka"
}

copy_jars() {
	mvn --batch-mode --quiet --file "$tools/../test/kafka/$1" dependency:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory="$tools/kafka/$2" >&2
}

# launcher NAME VARIABLE INTERPRETER makes a command that runs the interpreter
# with the libraries under .tools/NAME/lib on its search path.
launcher() {
	# shellcheck disable=SC2016 # the launcher expands these
	printf '#!/bin/sh\n%s=$(dirname "$0")/../%s/lib exec "%s" "$@"\n' "$2" "$1" "$3" >"$tools/bin/$1" &&
		chmod +x "$tools/bin/$1"
}

from_pip() {
	have python3 && rm -rf "${tools:?}/$1" &&
		python3 -m pip install --quiet --target "$tools/$1/lib" --requirement "$programs/requirements.txt" >&2 &&
		launcher "$1" PYTHONPATH "$(python3 -c 'import sys; print(sys.executable)')"
}

from_npm() {
	have npm && rm -rf "${tools:?}/$1" && mkdir "$tools/$1" && cp "$programs/package.json" "$tools/$1" &&
		npm install --silent --ignore-scripts --no-audit --prefix "$tools/$1" >&2 &&
		ln -s node_modules "$tools/$1/lib" && launcher "$1" NODE_PATH "$(node -p process.execPath)"
}

install() {
	case $1 in
	minio)
		link_from_path minio || from_conda minio minio-server ||
			missing minio "put a MinIO server on PATH, or install micromamba and this script fetches conda-forge's minio-server"
		;;
	helm)
		link_from_path helm || from_conda helm kubernetes-helm ||
			missing helm "put it on PATH, or install micromamba and this script fetches conda-forge's kubernetes-helm"
		;;
	promtool)
		link_from_path "$1" || from_deb "$1" promtool || from_deb "$1" prometheus ||
			missing "$1" "put it on PATH; it comes with Prometheus, as in 'brew install prometheus'"
		;;
	etcd | docker-compose)
		link_from_path "$1" || from_conda "$1" "$1" ||
			missing "$1" "put it on PATH, or install micromamba and this script fetches it from conda-forge"
		;;
	golangci-lint)
		# Not taken from PATH: each release finds different faults.
		from_conda golangci-lint "golangci-lint=$lint_version" ||
			GOBIN=$tools/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version" ||
			missing golangci-lint "put version $lint_version at $tools/bin/golangci-lint"
		;;
	govulncheck)
		GOBIN=$tools/bin go install "golang.org/x/vuln/cmd/govulncheck@v$vuln_version" ||
			missing govulncheck "put version $vuln_version at $tools/bin/govulncheck"
		;;
	protoc)
		# Not taken from PATH: generated files name the release.
		from_conda protoc "libprotobuf=$protobuf_version" ||
			missing protoc "put version ${protobuf_version#*.} at $tools/bin/protoc, or install micromamba and this script fetches it"
		;;
	kafka)
		from_maven || missing kafka "install Java 17 or later and Maven, and this script fetches Apache Kafka's jars"
		;;
	python-clients)
		from_pip "$1" || missing "$1" "install Python 3.10 or later with pip, and this script fetches confluent-kafka and kafka-python"
		;;
	node-clients)
		from_npm "$1" || missing "$1" "install Node.js and npm, and this script fetches kafkajs"
		;;
	tsc)
		have npm && npm install --silent --ignore-scripts --no-audit --prefix "$tools/tsc" "typescript@$typescript_version" >&2 &&
			ln -sf ../tsc/node_modules/.bin/tsc "$tools/bin/tsc" ||
			missing tsc "install Node.js and npm, and this script fetches TypeScript, which checks the console's types"
		;;
	kcat | haproxy | chromium)
		link_from_path "$1" || from_apt "$1" ||
			missing "$1" "install it with 'sudo apt-get install $1' or 'brew install $1'"
		;;
	*)
		echo "$usage" >&2
		exit 2
		;;
	esac
}

[ $# -gt 0 ] || set -- minio golangci-lint kcat haproxy kafka etcd docker-compose
mkdir -p "$tools/bin"
for tool; do
	[ -x "$tools/bin/$tool" ] || install "$tool"
done
