"""`python -m gust_cli`."""

from gust_cli.main import main

main(prog_name="gust")
