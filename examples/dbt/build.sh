#!/bin/sh
# Builds a model, sends it through the gate, and builds the models after it from what was signalled.
# It exits 1 if a day is held, once those models have the other days.
set -eu
cd "$(dirname "$0")"

dbt run --select orders

held=0
wap run orders target/orders.parquet || held=$?
[ "$held" -le 1 ] || exit "$held"

view=$(wap view orders --dialect duckdb --replace)
ORDERS_VIEW=$view dbt run --select source:wap+
exit "$held"
