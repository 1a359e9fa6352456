"""`gust.StagedGraph`: its `nodes`, the `edges` between them, and the `report` of an execution."""
