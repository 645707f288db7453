"""The kinds of model. `model.kind` names one of these files."""
