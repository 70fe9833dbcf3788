"""The loop, and all that it needs of networks and devices."""
