"""Runs array expressions late, as one kernel each. docs/architecture.md follows one through these modules."""
