"""Extracts a policy from the planner."""
