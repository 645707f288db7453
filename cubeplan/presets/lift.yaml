# The benchmark cluster's lift task. Its reward is for arriving soon, and hardly falls within a centimetre of the goal.
model:
  actuator: torque
  latency_ms: 3
planner:                # A plan has the whole 20 ms between two calls.
  horizon: 12
  samples: 48
  elites: 8
  calm_distance_m: 0.025
stages:                 # An episode lasts only 30 s, so a regrasp is seldom worth its time.
  squeeze_n: 3.0
  firm_pinch_n: 0
  grip_distance_m: 0.016
  release_distance_m: 0.05
  hold_weight: 1.5
  hold_tolerance_m: 0.012
  hold_patience_s: 0.5
