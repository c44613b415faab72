from judgegraph import check


@check
def brief(case):
    words = len(case.output.split())
    return words <= 30, f"The answer has {words} words, and the limit is 30."
