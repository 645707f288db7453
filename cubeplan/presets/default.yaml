# Every setting and its default. A file given with --config needs only the keys that it changes.

weights: default        # `default`, `paper`, or a folder. --weights and CUBEPLAN_WEIGHTS take precedence.
adaptation_rate: 0.02   # How fast the model is corrected from live observations, per 50 ms. 0 turns that off.

object:                 # The box in the arena. Unless it is a cube, level 4 scores only where its y axis points.
  size_m: [0.065, 0.065, 0.065]  # Along the tracker's x, y and z. The challenge's cuboid is [0.02, 0.08, 0.02],
  mass_kg: 0.094        # and 0.016.

robot:                  # How far off it may be, as standard deviations. The controller measures the rest as it goes.
  joint_offset_rad: 0.025
  camera_bias_m: 0.003
  camera_bias_rad: 0.03

safety:                 # Limits on every action, in every mode. `--config gentle` tightens them.
  torque_nm: 1.0        # The driver's own limit is 0.396, so only less has much effect.
  speed_rad_s: 20.0     # Of a joint. The driver's damping alone allows about 8.
  clearance_m: 0.006    # That a link keeps from the table, the wall and the other fingers.

planner:
  enabled: true         # false leaves the stages, the prior and any learned policy to drive alone.
  dynamics: learned     # `simulator` plans on a second simulator: a slow reference, which `run` refuses.
  device: cpu           # Or `cuda`, which needs PyTorch.
  precision: int16      # Of the networks' products: `float32`, `int16`, or `int8`, which is int16 without AVX-512 VNNI.
  horizon: null         # In control steps. null is 3, 4 and 8 at 10, 20 and 50 Hz.
  samples: 29           # In the first iteration.
  iterations: 2
  elites: 6
  kept_fraction: 0.3    # Of the elites, carried to the next iteration and the next step.
  sample_decay: 1.0
  noise_exponent: 2.0   # The noise's power falls as 1 / frequency ** exponent.
  momentum: 0.1
  initial_std: 0.28     # As a fraction of the action range.
  execute: mean         # Act on the elites' `mean` or on the `best` sample.
  terminal_weight: 0.0  # Of the learned policy's value, as a cost on the horizon's last state.
  calm_distance_m: 0.04 # Nearer the goal than this, the search narrows in proportion,
  calmest: 0.0005       # down to this fraction. In a hold it narrows sooner.

prior:                  # Each action aims at this fraction of an error, up to the step's limit.
  reach_gain: 0.9
  reach_step_m: 0.06
  move_gain: 0.95
  move_step_m: 0.022
  turn_gain: 1.1
  turn_step_rad: 0.6
  damping_s: 0.01
  response_s: 0.015     # How soon the object is to reach the speed that those steps ask for.
  overdraw_nm: 0.07     # A carry slows down as a whole once it asks a motor for this much more than it has.
  friction_gain: 1.0    # How much of the joints' measured friction is made up for.
  joint_residual_rad: 0.065 # The most that the planner may add to the prior's action.
  move_residual_m: 0.013
  turn_residual_rad: 0.25
  squeeze_residual_n: 0.8
  policy_gain: 0.9      # How much of a learned policy's advice to take, if the weights have one.

cost:                   # In metres of sideways error.
  alpha: 2.0            # Weight of the ensemble's uncertainty.
  height_weight: 2.0
  turn_m_per_rad: 0.1
  anchor_weight: 1.2    # Tips away from their places on the cube.
  slip_m_per_n: 0.001   # Tip forces outside the friction cone.
  effort_m: 0.002       # Squared residuals.
  terms: []             # Your own, such as [my_cost.py:keep_low]. See docs/extending.md.

stages:
  squeeze_n: 2.5        # More in a carry and after drops, and never more than the motors can give.
  firm_pinch_n: 2.15    # Level 4's last carry slows down while the tips are felt to press with less. 0 turns that off.
  third_finger_share: 0.45  # Its part in a grasp, relative to each of the opposing pair.
  grip_distance_m: 0.01     # Grip once every tip is this near its anchor.
  release_angle_rad: 0.42   # Let go once the cube is this near an intermediate resting pose,
  release_distance_m: 0.035 # and this near the arena's centre.
  hold_weight: 4.4      # Of the risk of a route's last grasp, which is held for minutes and not for a moment.
  hold_tolerance_m: 0.003   # A hold that stays worse than this, beyond the camera's errors,
  hold_patience_s: 1.5      # for this long without progress, is worth another grasp. Beyond 2 cm, sooner.
  trim_rate: 0.08       # Integral action near the goal, per 50 ms.

exploration:            # Gathers varied data instead of pursuing the given goal.
  mode: none            # `guided`: noisy manipulation towards random goals. `random`: a random policy.
  noise: 0.3            # The noise's largest standard deviation, as a fraction of the residuals' limits.
  goal_seconds: 2.2     # Time between new goals.

model:                  # What `train` builds. `kind`, `step_ms`, `actuator` and `latency_ms` also choose among shipped weights.
  kind: factored        # `mlp`, `factored` or `transformer`: a file in cubeplan/model/kinds.
  design: guided        # `guided`: contact features, grasp prior, shaped cost. `paper`: raw state, literal cost.
  step_ms: 20           # The control period. Weights are shipped for 100, 50 and 20: 10, 20 and 50 Hz.
  actuator: position    # A target for the driver's PD loop, or a `torque` that is held for the whole period.
  latency_ms: 3         # From an observation until its action applies. Torque weights are shipped for 3 and 11.
  features: 2           # 2 adds the object's size and what the estimator believes of the robot.
  members: 3
  layers: null          # null is the kind's own size: 2 x 32 for `factored`, 3 x 256 for `mlp`, 2 x 96 for `transformer`.
  width: null

training:
  random_episodes: 20
  guided_episodes: 160
  rounds: 2             # On-policy rounds: collect with the planner, then fit to everything so far.
  round_episodes: 300
  box_share: 0.5        # Of the collected episodes, these get a random box in place of `object`. Also for `distill`.
  episode_steps: 4500
  first_updates: 5000
  round_updates: 8000
  rollout_updates: 2500 # Last, the model is fitted along its own rollouts,
  rollout_steps: 6      # of this many steps.
  batch_size: 256
  learning_rate: 0.006
  counterfactual_fraction: 0.0  # Of the fingers that are clear of the cube, these move as one did at another time.
  device: cpu           # Or `cuda`, for `train`, `retrain` and `distill`. Episodes are always collected on the CPU.

retraining:
  updates: 800          # Of the ensemble, along its own rollouts, and as many of the policy.
  learning_rate: 0.0007
  rehearsal_episodes: 48    # Simulated around the robot's twin, to learn from beside the jobs,
  rehearsal_fraction: 0.9   # and their part of each batch.
  policy_episodes: 24   # In which the planner teaches the policy again. 0 leaves the policy as it is.
  trial_episodes: 48    # In the twin, for the old weights and the new, to decide which to keep.
  trial_steps: 7000

distillation:
  method: dagger        # `cloning`, `dagger` or `cql`.
  rounds: 4             # With `dagger`, the policy drives in all but the first. Otherwise the planner drives in all.
  round_episodes: 40
  updates: 3000         # In each fit.
  learning_rate: 0.002
  discount: 0.8         # Of the value, for each step.
  conservatism: 1.0     # For `cql`: how hard the critic is pushed to distrust actions that it has not seen.
  policy:
    features: 2
    layers: 2
    width: 64
