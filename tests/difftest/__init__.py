"""Random kernels, run by each device and by an evaluator that shares no code with GUST."""
