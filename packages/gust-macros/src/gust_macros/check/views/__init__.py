"""Rows, slices and arithmetic on them. They exist only in the checker, and become loops over elements."""
