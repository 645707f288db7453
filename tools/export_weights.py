"""Export a weights folder's graphs again, after a change to the prior or the cost: export_weights.py OLD NEW."""

import sys
from pathlib import Path

from cubeplan.control.weights import read_manifest, shipped_weights
from cubeplan.learn.collect import collect, plan_episodes
from cubeplan.learn.examples import typical_moves
from cubeplan.model.store import load_model, save_model
from cubeplan.settings import load_settings

old, new = map(Path, sys.argv[1:])
manifest = read_manifest(old)
# The 8-bit ranges must cover real manipulation, which the paper design never reaches by itself.
driver = old if manifest.model.design == "guided" else shipped_weights()
episodes = [e for policy in ("random", "guided") for e in plan_episodes(load_settings(), driver, policy, 8, seed=0)]
examples = typical_moves(collect(episodes, workers=1))
save_model(load_model(old), new, examples, manifest.provenance, manifest.loading)
