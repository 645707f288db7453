# For `distill`: a wider search than there is time for on a robot, for the policy to learn from.

planner:
  samples: 61
  elites: 8
  horizon: 12
  iterations: 3

prior:
  policy_gain: 1.0

distillation:
  round_episodes: 70
