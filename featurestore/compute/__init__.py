"""Where work runs: on this machine's threads or processes, or on a cluster, within limits."""
