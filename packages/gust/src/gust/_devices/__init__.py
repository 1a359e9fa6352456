"""Devices as users see them: opening and choosing one, and pooling its memory."""
