"""What happened in each run, as entries that only grow, and the port of the store that keeps them."""
