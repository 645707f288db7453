#!/usr/bin/env bash
# Measures the score tables of docs/results.md and docs/models.md into a folder: results.sh OUTPUT VARIANTS
# VARIANTS is a folder from tools/train_variants.sh. Tables that exist already are skipped.
set -euo pipefail
output=$1 variants=$2
cd "$(dirname "$0")/.."

measure() {
    local csv=$output/$1.csv
    shift
    [[ -e $csv ]] || { echo "$csv" && cubeplan evaluate --csv "$csv" "$@"; }
}

short=(--world rough --steps 4000 --episodes 16)
no_policy=(--set prior.policy_gain=0)
at_20_hz=(--set model.step_ms=50 --set prior.policy_gain=1)
full=(--set planner.samples=48 --set planner.elites=8)
quarter=(--set planner.samples=12 --set planner.elites=3)
alone=(--set planner.enabled=false)

for kind in mlp transformer; do
    measure "model-$kind" "${short[@]}" "${at_20_hz[@]}" "${full[@]}" --weights "weights/$kind"
done
measure model-factored "${short[@]}" "${at_20_hz[@]}" "${full[@]}" "${no_policy[@]}"
measure model-counterfactual "${short[@]}" "${at_20_hz[@]}" "${full[@]}" --weights "$variants/counterfactual"

measure policy-none-quarter "${short[@]}" "${at_20_hz[@]}" "${quarter[@]}" "${no_policy[@]}"
measure policy-none-alone "${short[@]}" "${at_20_hz[@]}" "${alone[@]}" "${no_policy[@]}"
for method in cloning dagger cql; do
    policy=("${short[@]}" "${at_20_hz[@]}" --weights "$variants/$method")
    measure "policy-$method-full" "${policy[@]}" "${full[@]}"
    measure "policy-$method-quarter" "${policy[@]}" "${quarter[@]}"
    measure "policy-$method-alone" "${policy[@]}" "${alone[@]}"
    [[ $method == cloning ]] ||
        measure "policy-$method-terminal" "${policy[@]}" "${quarter[@]}" --set planner.terminal_weight=0.25
done

reference=(--difficulty 3 --steps 1500 --episodes 10 "${at_20_hz[@]}" "${no_policy[@]}")
measure reference-prior "${reference[@]}" "${alone[@]}"
measure reference-learned "${reference[@]}" "${full[@]}"
measure reference-wide "${reference[@]}" --set planner.samples=768 --set planner.iterations=4 --set planner.elites=24
measure reference-simulator "${reference[@]}" "${full[@]}" --set planner.dynamics=simulator

[[ -e $output/alpha/plot.png ]] ||
    cubeplan study cost.alpha 1 0 4 16 --output "$output/alpha" "${short[@]}" "${at_20_hz[@]}" "${full[@]}" "${no_policy[@]}"

measure short-full "${short[@]}"
measure short-no-policy "${short[@]}" "${no_policy[@]}"
measure short-policy-alone "${short[@]}" "${alone[@]}"
measure short-prior "${short[@]}" --config prior
measure short-no-adaptation "${short[@]}" --set adaptation_rate=0
measure short-int8 "${short[@]}" --set planner.precision=int8
measure short-20hz "${short[@]}" --set model.step_ms=50
measure short-10hz "${short[@]}" --set model.step_ms=100
measure short-paper "${short[@]}" --config paper

for world in nominal rough; do
    measure "$world-123" --world "$world" --difficulty 1 --difficulty 2 --difficulty 3 --episodes 6
    measure "$world-4" --world "$world" --difficulty 4
    measure "level-4-$world" --world "$world" --difficulty 4 --episodes 40 --steps 10000
done
measure level-4-rough-int8 --world rough --difficulty 4 --episodes 40 --steps 10000 --set planner.precision=int8
measure trajectory --difficulty trajectory --episodes 2
