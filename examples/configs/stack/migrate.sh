#!/bin/sh
# It runs before every rollout, so running it twice must do no harm.
set -eu
redis-cli -e -p "$REDIS_PORT" setnx visits 0 >/dev/null
echo "the data is up to date"
