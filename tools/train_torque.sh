#!/usr/bin/env bash
# Rebuilds weights/torque-3ms or weights/torque-11ms: train_torque.sh 3|11 OUTPUT
set -euo pipefail
latency_ms=$1 output=$2
mkdir -p "$output"
# These presets have the time for wider networks than the default's, and score better with them.
size=(--set model.members=4 --set model.width=64 --set distillation.policy.width=128)
common=("${size[@]}" --set model.actuator=torque --set "model.latency_ms=$latency_ms" --set training.episode_steps=4500
    --set training.box_share=0 --set exploration.goal_seconds=2.2 --workers "${WORKERS:-$(nproc)}")
tuning=(--set training.random_episodes=0 --set training.rounds=0 --set training.learning_rate=0.002)

[[ -e $output/position ]] || cubeplan train --output "$output/position" "${size[@]}" --workers "${WORKERS:-$(nproc)}"

# Carry that over to held torques: first in random worlds, then also in the official simulator's from any start.
[[ -e $output/rough ]] || cubeplan train --from "$output/position" --output "$output/rough" "${common[@]}" "${tuning[@]}" \
    --set training.guided_episodes=70 --set training.first_updates=1000 --set training.rollout_updates=0
echo 'start_radius_m: 0.15' >"$output/world.yaml"
[[ -e $output/official.safetensors ]] || cubeplan collect --weights "$output/rough" --world "$output/world.yaml" \
    --episodes 60 --output "$output/official.safetensors" "${common[@]}"
[[ -e $output/ensemble ]] || cubeplan train --from "$output/rough" --output "$output/ensemble" "${common[@]}" \
    --data "$output/official.safetensors" --data "$output"/rough.work/round-0-planner-00000.safetensors "${tuning[@]}" \
    --set training.guided_episodes=0 --set training.first_updates=2500 --set training.rollout_updates=600

teacher=(--set prior.policy_gain=1)
if ((latency_ms == 3)); then
    teacher+=(--config lift --set training.box_share=0.6 --set stages.hold_tolerance_m=0.003 --set stages.hold_patience_s=1.5)
else
    teacher+=(--config push --set prior.move_step_m=0.025 --set stages.grip_distance_m=0.016 --set stages.hold_weight=1.5)
fi
[[ -e $output/weights ]] || cubeplan distill --weights "$output/ensemble" --output "$output/weights" "${common[@]}" \
    "${teacher[@]}" --set distillation.rounds=3 --set distillation.round_episodes=40 --set distillation.updates=2000
echo "copy $output/weights to weights/torque-${latency_ms}ms"
