"""Human play: the state machine of a series of matches, and its screen."""
