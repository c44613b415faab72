name: summary_completeness
version: 1
criterion: >-
  The output is a summary that keeps the main points of its source. The source is the context, or else
  the text in the input. First list what a reader must know: the main event or claim, decisions,
  results, and conditions that change them. If there is a reference, take the points from it. Then
  look for each in the summary. Lesser details may go, and if the input sets a length or a focus,
  expect only what fits it. Added errors do not count here.
needs: [contexts or input]
threshold: 0.75
empty_fails: always
categories:
  - label: complete
    score: 1
    definition: Every main point is there.
    examples:
      - contexts: [After lunch the team met in room 4. It put the launch off to June because payments still fail.]
        output: The launch moves to June, as payments still fail.
        reason: It keeps the decision and its cause. The room and the time do not matter.
  - label: partial
    score: 0.5
    definition: The central point is there, and another main point is missing.
    examples:
      - contexts: ["The bank approved the loan, provided that the roof is repaired first."]
        output: The bank approved the loan.
        reason: The condition is missing.
  - label: incomplete
    score: 0
    definition: The central point is missing, or most of the main points are.
    examples:
      - contexts: ["The factory, built in 1962, will close in April, and 300 people will lose their jobs."]
        output: The text is about a factory from 1962.
        reason: It omits the closure and the jobs.
