# The benchmark cluster's push task. Its reward is for arriving soon, and hardly falls within a centimetre of the goal.
model:
  actuator: torque
  latency_ms: 11
planner:                # A plan has the whole 20 ms between two calls.
  horizon: 12
  samples: 48
  elites: 8
  calm_distance_m: 0.025
prior:
  move_step_m: 0.04
  turn_step_rad: 0.28
stages:                 # The cube stays near the table, so a hasty grip loses little.
  squeeze_n: 1.8
  firm_pinch_n: 0
  third_finger_share: 0.35
  grip_distance_m: 0.022
  release_angle_rad: 0.3
  release_distance_m: 0.05
  hold_weight: 0.7
  hold_tolerance_m: 0.012
  hold_patience_s: 0.5
