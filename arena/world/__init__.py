"""The simulation: world state, spawning, and the five steps of a tick. Start reading at `step.step_world`."""
