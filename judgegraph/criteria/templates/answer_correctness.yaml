name: answer_correctness
version: 1
criterion: >-
  The output's answer agrees with the reference. First find the answer that the output commits to,
  and then compare its facts, numbers and names with the reference's. Other wording, an equal number
  in another form or unit, and extra detail that does not conflict are all fine. Trust the reference
  over what you remember.
needs: [reference]
threshold: 0.75
categories:
  - label: correct
    score: 1
    definition: It gives the reference's answer, and nothing in it conflicts with the reference.
    examples:
      - input: How long does the ferry take?
        reference: 90 minutes.
        output: The crossing takes an hour and a half.
        reason: An hour and a half is 90 minutes.
  - label: partly_correct
    score: 0.5
    definition: >-
      A part of the answer agrees with the reference, and another part that was asked for is wrong
      or missing.
    examples:
      - input: When and where does the ferry leave?
        reference: At 8:15, from the north pier.
        output: It leaves at 8:15 from the south pier.
        reason: The time is right and the pier is wrong.
  - label: incorrect
    score: 0
    definition: >-
      Its main answer conflicts with the reference, or it gives none, or it offers several answers
      and commits to none.
    examples:
      - input: Can I bring a bicycle?
        reference: Yes, at no charge.
        output: Bicycles may or may not be allowed, so ask the crew.
        reason: The reference has an answer, and the output commits to none.
