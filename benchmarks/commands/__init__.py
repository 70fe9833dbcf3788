"""One module for each group of `bench` commands. None imports torch until it runs."""
