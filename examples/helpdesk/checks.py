import re

from judgegraph import check


@check(requires=["output", "reference"])
def right_figures(case):
    """The answer gives every figure of the reference."""
    expected, found = (set(re.findall(r"\d+", text)) for text in (case.reference, case.output))
    if not expected:
        return None, "The reference has no figure."
    return expected <= found, f'Expected {", ".join(sorted(expected))}, and found "{case.output}"'
