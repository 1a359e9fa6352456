"""What the nox sessions do. They run in the environment that holds nox."""
