"""Cube manipulation for the TriFinger robot: iCEM on a learned ensemble, in real time."""
