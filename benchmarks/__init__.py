"""The `bench` command: the studies of both papers on one training loop, and the speed comparisons."""
