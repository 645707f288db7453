"""What the TriFingerPro's driver allows, per finger: upper, middle and lower joint."""

import numpy as np

STEP_S = 0.001
LATENCY_STEPS = 3  # From an observation to the command that answers it.
LOWEST_RAD = np.array([-0.33, 0.0, -2.7])
HIGHEST_RAD = np.array([1.0, 1.57, 0.0])
START_RAD = np.array([0.0, 0.9, -1.7])
MAX_TORQUE_NM = 0.396
SAFETY_DAMPING_NMS = np.array([0.09, 0.09, 0.05])
DEFAULT_KP = 9.0
DEFAULT_KD = 0.01
