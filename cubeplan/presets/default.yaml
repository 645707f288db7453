# Every setting and its default. A file given with --config needs only the keys that it changes.

weights: default        # `default`, `paper`, or a folder. --weights and CUBEPLAN_WEIGHTS take precedence.
adaptation_rate: 0.05   # How fast the model is corrected from live observations, per step. 0 turns that off.

planner:
  enabled: true         # false leaves the prior and the stages to drive alone.
  precision: float32    # Of the search. `int8` is faster; a CPU without VNNI falls back to float32.
  horizon: 4
  samples: 48           # In the first iteration.
  iterations: 2
  elites: 8
  kept_fraction: 0.3    # Of the elites, carried to the next iteration and the next step.
  sample_decay: 1.25
  noise_exponent: 2.0   # The noise's power falls as 1 / frequency ** exponent.
  momentum: 0.1
  initial_std: 0.15     # As a fraction of the action range.
  execute: mean         # Act on the elites' `mean` or on the `best` sample.
  calm_distance_m: 0.04 # Nearer the goal than this, the search narrows in proportion,
  calmest: 0.003        # down to this fraction, which keeps the hold quiet.

prior:                  # Gains are the fraction of an error removed in one step, up to the step's limit.
  reach_gain: 0.9
  reach_step_m: 0.06
  move_gain: 0.5
  move_step_m: 0.012
  turn_gain: 0.5
  turn_step_rad: 0.2
  damping_s: 0.008
  joint_residual_rad: 0.06  # The most that the planner may add to the prior's action.
  move_residual_m: 0.012
  turn_residual_rad: 0.25
  squeeze_residual_n: 0.8

cost:                   # In metres of sideways error.
  alpha: 1.0            # Weight of the ensemble's uncertainty.
  height_weight: 2.0
  turn_m_per_rad: 0.08
  anchor_weight: 1.0    # Tips away from their places on the cube.
  slip_m_per_n: 0.005   # Tip forces outside the friction cone.
  effort_m: 0.0005      # Squared residuals.

stages:
  squeeze_n: 2.0        # Up to 1 N more after drops, and never more than the motors can give.
  third_finger_share: 0.35  # Its part in a grasp, relative to each of the opposing pair.
  grip_distance_m: 0.012    # Grip once every tip is this near its anchor.
  release_angle_rad: 0.2    # Let go once the cube is this near an intermediate resting pose.
  trim_rate: 0.08       # Integral action near the goal.

exploration:            # Gathers varied data instead of pursuing the given goal.
  mode: none            # `guided`: noisy manipulation towards random goals. `random`: a random policy.
  noise: 0.3            # The noise's largest standard deviation, as a fraction of the residuals' limits.
  goal_seconds: 3.0     # Time between new goals.

model:                  # For `train`. A controller takes these from its weights.
  design: guided        # `guided`: contact features, grasp prior, shaped cost. `paper`: raw state, literal cost.
  step_ms: 50
  members: 4
  layers: 3
  width: 256

training:
  random_episodes: 30
  guided_episodes: 250
  rounds: 3             # On-policy rounds: collect with the planner, then fit to everything so far.
  round_episodes: 150
  episode_steps: 9000
  first_updates: 12000
  round_updates: 14000
  batch_size: 256
  learning_rate: 0.002

retraining:
  updates: 4000         # Or two for each transition, if that is fewer.
  learning_rate: 0.0005
  rehearsal_episodes: 24    # Simulated states on which the model is held to its old predictions,
  rehearsal_fraction: 0.25  # and their part of each batch.
