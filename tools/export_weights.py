"""Export a weights folder's graphs again, after a change to the prior or the cost: export_weights.py OLD NEW."""

import sys
from pathlib import Path

from cubeplan.control.weights import read_manifest
from cubeplan.model.store import load_dynamics, save_dynamics

old, new = map(Path, sys.argv[1:])
manifest = read_manifest(old)
save_dynamics(load_dynamics(old), new, manifest.provenance, manifest.loading)
