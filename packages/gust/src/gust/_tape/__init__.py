"""`gust.Tape`: records work on buffers, and runs its derivative backwards."""
