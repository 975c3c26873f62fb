#!/bin/sh
# Counts the visits that the web app queues. Asked to stop, it finishes the one in hand.
set -eu
stopping=false
trap 'stopping=true' TERM
until $stopping; do
    visit=$(redis-cli -e -p "$REDIS_PORT" blpop queue 1)
    [ -z "$visit" ] || echo "visit $(redis-cli -e -p "$REDIS_PORT" incr visits)"
done
