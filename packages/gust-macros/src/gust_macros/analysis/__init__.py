"""Facts about a checked tree."""
