"""`cubeplan bench`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from cubeplan.cli.extras import needing_extra
from cubeplan.cli.options import AsJson


def bench(
    plans: Annotated[int, typer.Option(min=1, max=100_000, help="Plans to time for each planner.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Time whole plans on one thread, beside pytorch-icem on the same ensemble."""
    with needing_extra("bench"):
        from cubeplan.model.benchmark import run_benchmark

    result = run_benchmark(plans)
    if as_json:
        typer.echo(json.dumps(asdict(result)))
        return
    typer.echo(f"{result.cpu}, one thread, {plans} plans each; the paper configuration but for the last row")
    typer.echo(f"{'':28}{'p50 ms':>9}{'p99 ms':>9}{'model evaluations':>19}")
    for name, timing in result.timings.items():
        typer.echo(f"{name:28}{timing.p50_ms:9.1f}{timing.p99_ms:9.1f}{timing.model_evaluations:19,}")
    typer.echo(f"{result.speedup_vs_float32:.1f} times as fast as the peer in float32")
    typer.echo(f"{result.speedup_vs_fastest_peer:.1f} times as fast as the peer at its fastest")
