"""`python -m flowsurv`."""

from flowsurv.cli.main import main

main()
