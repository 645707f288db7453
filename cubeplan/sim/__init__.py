"""The simulated robot, its worlds, and evaluation."""
