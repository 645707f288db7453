"""The challenge's goals and score."""
