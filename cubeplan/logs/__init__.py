"""Job folders: read, write, score and report."""
