"""Run the dashboard's server."""

from pathlib import Path

from streamlit.web import cli


def serve(script: Path, port: int | None) -> None:
    """As `streamlit run`, which takes the address and theme from `.streamlit/` beside the script."""
    cli.main(["run", str(script), *(["--server.port", str(port)] if port else [])], prog_name="streamlit")
