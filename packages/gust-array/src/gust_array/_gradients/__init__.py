"""The derivatives of array functions and algorithms, which a `gust.Tape` records as steps of their own."""
