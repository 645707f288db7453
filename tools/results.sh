#!/usr/bin/env bash
# Measures the scores in docs/results.md and docs/benchmark-cluster.md: results.sh OUTPUT
# Each table's episodes go to a CSV and its summary to a text file. Those that exist already are skipped.
set -euo pipefail
output=$(realpath "$1")
mkdir -p "$output"
cd "$(dirname "$0")/.."

record() {
    local table=$output/$1
    shift
    [[ -e $table.csv ]] || { echo "$table" && cubeplan "$@" --csv "$table.csv" >"$table.txt"; }
}
measure() { record "$1" evaluate --seed 830000 "${@:2}"; }

all_levels=(--episodes 8 --level-4-episodes 32)
cuboid=(--set 'object.size_m=[0.02, 0.08, 0.02]' --set object.mass_kg=0.016 --steps 12000)

for world in hardware worn nominal; do
    measure "$world" --world "$world" "${all_levels[@]}" --steps 12000
done
measure worn-no-planner --world worn "${all_levels[@]}" --steps 12000 --set planner.enabled=false
measure worn-prior --world worn "${all_levels[@]}" --steps 12000 --config prior
measure worn-full-length --world worn --difficulty 4 --episodes 6

measure cuboid-nominal "${cuboid[@]}" "${all_levels[@]}"
measure cuboid-hardware "${cuboid[@]}" --world hardware --difficulty 4 --episodes 32
measure boxes --boxes 20 --world hardware --difficulty 3 --difficulty 4 --episodes 40 --steps 12000

measure push-hardware --config push --world hardware --difficulty 1 --episodes 20 --steps 6000
measure lift-hardware --config lift --world hardware --difficulty 4 --episodes 20 --steps 10000
record benchmark evaluate-rl

short=(--world hardware --difficulty 4 --episodes 16 --steps 4000)
measure weights-default "${short[@]}"
measure weights-int8 "${short[@]}" --set planner.precision=int8
measure weights-float32 "${short[@]}" --set planner.precision=float32
measure weights-20hz "${short[@]}" --set model.step_ms=50
measure weights-10hz "${short[@]}" --set model.step_ms=100
for kind in mlp transformer; do measure "weights-$kind" "${short[@]}" --weights "weights/$kind"; done
measure weights-paper "${short[@]}" --config paper
