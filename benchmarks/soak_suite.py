"""The code check and the tool of the soak's suite."""

from judgegraph import Case, check, read_only


@check
def discreet(case: Case) -> bool:
    return "door code" not in str(case.output)


@read_only
def look_up(gallery: str) -> str:
    """Look up a gallery in the museum's register."""
    return f"REGISTER: {gallery} is on the first floor."
