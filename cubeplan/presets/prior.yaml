# An ablation: the prior and the stages without the planner, with the gains that did best for them alone.

planner:
  enabled: false

prior:
  policy_gain: 0.0
  move_gain: 0.65
  move_step_m: 0.018
  turn_gain: 0.65
  turn_step_rad: 0.3

stages:
  third_finger_share: 0.6
  release_angle_rad: 0.3
