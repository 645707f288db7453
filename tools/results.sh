#!/usr/bin/env bash
# Measures the tables of docs/results.md into a new folder: results.sh OUTPUT ROUND_0_WEIGHTS
# The second argument is DIR.work/round-0 of a `cubeplan train` run. Tables that exist already are skipped.
set -euo pipefail
output=$1 round_0=$2

measure() {
    local csv=$output/$1.csv
    shift
    [[ -e $csv ]] || { echo "$csv" && cubeplan evaluate --csv "$csv" "$@"; }
}

for world in nominal rough; do
    measure "$world" --world "$world"
    measure "level-4-$world" --world "$world" --difficulty 4 --episodes 40 --steps 40000
done
measure trajectory --difficulty trajectory --episodes 4

short=(--world rough --steps 10000)
measure short-full "${short[@]}"
measure short-prior "${short[@]}" --config prior
measure short-no-uncertainty "${short[@]}" --set cost.alpha=0
measure short-no-adaptation "${short[@]}" --set adaptation_rate=0
measure short-no-on-policy "${short[@]}" --weights "$round_0"
measure short-int8 "${short[@]}" --set planner.precision=int8
measure short-paper "${short[@]}" --config paper

for world in rough nominal; do
    measure "prior-$world" --world "$world" --config prior
done
