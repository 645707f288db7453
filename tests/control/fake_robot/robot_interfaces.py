"""The little of `robot_interfaces` that `run` uses."""

from types import SimpleNamespace

Status = SimpleNamespace(ErrorStatus=SimpleNamespace(NO_ERROR=0, DRIVER_ERROR=1, BACKEND_ERROR=2))
trifinger = SimpleNamespace(Action=SimpleNamespace)
