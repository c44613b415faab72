name: math_reasoning
version: 1
criterion: >-
  The output solves the problem in the input by valid steps, and reaches the right result. Check each
  step by doing it yourself, and name the first that is wrong. If there is a reference, the result
  must equal its result, in any equivalent form. Any valid method is fine, and routine arithmetic may
  be skipped. A right result does not excuse a wrong step.
needs: [input]
threshold: 0.75
empty_fails: always
categories:
  - label: sound
    score: 1
    definition: The result is right, and every step that it needs is there and valid.
    examples:
      - input: A coat costs 60 after a discount of 25%. What did it cost before?
        output: 60 is 75% of the old price, so the old price was 60 / 0.75 = 80.
        reason: The equation is right, and 75% of 80 is 60.
  - label: slip
    score: 0.5
    definition: The method is valid, but a slip in calculating or copying makes the result wrong.
    examples:
      - input: Solve 3x + 5 = 26.
        output: Subtracting 5 gives 3x = 21, so x = 6.
        reason: The method is right, but 21 / 3 is 7.
  - label: unjustified
    score: 0.3
    definition: The result is right, but a step is invalid, or a step that it needs is missing.
    examples:
      - input: Simplify 19/95.
        output: Strike out the 9 above and below, which leaves 1/5.
        reason: 1/5 is right by luck, since digits cannot be cancelled.
  - label: wrong
    score: 0
    definition: The result is wrong because the method is, or there is no result.
    examples:
      - input: I drive out at 30 km/h and back at 60 km/h. What is my average speed?
        output: (30 + 60) / 2 = 45 km/h.
        reason: The two legs take different times, so the speeds cannot be averaged. It is 40 km/h.
