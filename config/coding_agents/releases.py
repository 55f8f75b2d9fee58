"""A made-up release system, in place of the one whose credentials you don't want on every laptop."""

from typing import Literal

from tool_servers import tool

VERSIONS = {"staging": "1.4.0", "production": "1.3.2"}


@tool(read_only=True)
def deployed_versions() -> dict[str, str]:
    """Say which version runs in each environment."""
    return VERSIONS


@tool
def deploy(version: str, environment: Literal["staging", "production"]) -> str:
    """Deploy a version to an environment."""
    VERSIONS[environment] = version
    return f"Version {version} now runs in {environment}."
