#!/bin/sh
# The commands of ../doc.go, with the kcat that the first argument names.
set -eu

kcat=$1 command=$2 address=$3 topic=$4
case $command in
produce) exec "$kcat" -b "$address" -P -t "$topic" -z "$5" -K : -l "$6" ;;
consume) exec "$kcat" -b "$address" -G "$5" -X auto.offset.reset=earliest -u -q -f 'record %p %k:%s\n' "$topic" ;;
esac
echo "unknown command $command" >&2
exit 2
