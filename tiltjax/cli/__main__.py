"""`python -m tiltjax.cli`, for batch jobs, whose PATH may lack the `tiltjax` command."""

from tiltjax.cli.app import main

main()
