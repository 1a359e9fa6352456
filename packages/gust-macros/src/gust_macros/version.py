"""The version of every GUST package. Their builds read it from here."""

__version__ = "0.1.0"
