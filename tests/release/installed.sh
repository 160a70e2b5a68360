#!/usr/bin/env bash
# Installs Palate as a user would, outside the checkout and with no extras, and uses it.
# The wheel gets the oldest dependencies that pyproject.toml allows, and the git URL the newest.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
uv=$root/.venv/bin/uv
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT
cd "$scratch"

use() {
  local bin=$1/bin
  "$bin/palate" demo
  printf 'user,item,rating\nada,tea,5\nada,mug,2\nbob,tea,4\n' >ratings.csv
  "$bin/palate" simulate ratings.csv --policy seals --runs 2
  seq 400 | awk 'BEGIN { print "user,item,time" } { print $1 % 30 "," $1 * 7 % 41 "," 1700000000 + 600 * $1 }' >events.csv
  "$bin/palate" backtest events.csv | grep 'auto less best-sellers'
  printf 'item,title\ntea,Green tea\nmug,Red mug\n' >items.csv
  "$bin/palate" import "shop-$1" ratings.csv --items items.csv
  "$bin/palate" recommend "shop-$1" --query 'red mugs' | grep 'Red mug'
  "$bin/palate" serve "shop-$1" --port 0 >"$1.out" &
  until grep -q docs "$1.out"; do kill -0 $! && sleep 0.2; done
  url=$(grep -om1 'http://[0-9.:]*' "$1.out")
  curl -sSf --noproxy '*' --retry 120 "$url/v1/recommend" -d '{"user": "bob"}' | grep '"mug"'
  curl -sSf --noproxy '*' "$url/v1/recommend" -d '{"query": "grene"}' | grep '"tea"'
  curl -sSf --noproxy '*' -o /dev/null "$url/" -o /dev/null "$url/docs" -o /dev/null "$url/static/dashboard.js"
  kill $! && wait $!
}

"$uv" build --quiet --wheel --out-dir . "$root"
"$uv" venv --quiet --python "$root/.venv/bin/python" oldest
"$uv" pip install --quiet --python oldest --resolution lowest-direct -r "$root/pyproject.toml" palate-*.whl
use oldest
"$uv" venv --quiet --python "$root/.venv/bin/python" newest
"$uv" pip install --quiet --python newest "git+file://$root"
use newest
