"""The submission portal: checking a repository, submitting jobs and downloading their logs."""
