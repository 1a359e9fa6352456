"""Devices as users see them: choosing one, pooling its memory, and its jobs and profiles."""
