"""The worker process: sets one case up on a device, times it, and checks its answer."""
