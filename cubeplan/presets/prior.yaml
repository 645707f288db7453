# An ablation: the prior and the stages without the planner and the policy, with the gains that did best for them alone.

planner:
  enabled: false

prior:
  policy_gain: 0.0
  reach_gain: 1.2
  damping_s: 0.004
  move_gain: 0.8
  move_step_m: 0.018
  turn_gain: 0.8
  turn_step_rad: 0.3

stages:
  third_finger_share: 0.6
  release_angle_rad: 0.3
