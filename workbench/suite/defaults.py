"""Apart from the code that uses them, so that a signature can name them without loading it."""

CONCURRENCY = 8
DEFAULT_GOAL = "fewest mistakes"
