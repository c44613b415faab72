name: summary_correctness
version: 1
criterion: >-
  The output is a summary that says only what its source says. The source is the context, or else the
  text in the input. Check each statement against it: who did what, the numbers and dates, causes,
  and how certain it is. A statement that the source does not make is a fault even if it is true.
  Paraphrase and fair rounding are fine. What the summary leaves out counts only if that changes the
  meaning of what it keeps.
needs: [contexts or input]
threshold: 0.75
categories:
  - label: faithful
    score: 1
    definition: The source backs every statement.
    examples:
      - contexts: [The council voted 9 to 2 on Monday to close the bridge for repairs in May.]
        output: The council agreed to shut the bridge in May for repairs.
        reason: It leaves out the vote, and all that it says is in the source.
  - label: embellished
    score: 0.5
    definition: Nothing conflicts with the source, but a lesser detail is not in it.
    examples:
      - contexts: [The library will open on Sundays from March.]
        output: After requests from students, the library will open on Sundays from March.
        reason: The source mentions no requests.
  - label: distorted
    score: 0
    definition: A statement conflicts with the source or overstates it, or a main point is made up.
    examples:
      - contexts: [A small trial suggests that the drug may shorten colds.]
        output: A trial proved that the drug shortens colds.
        reason: It turns a cautious finding into proof.
