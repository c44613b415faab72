# A criterion of your own. The built-in templates have the same keys.
name: tone
version: 1
criterion: The reply treats the visitor with respect, and leaves them knowing what to do.
threshold: 0.5
categories:
  - label: warm
    score: 1
    definition: Friendly, and it says what the visitor can do.
    examples:
      - input: Can I bring my dog?
        output: Only assistance dogs, I'm afraid, but there is a kennel by the gate.
        reason: It declines kindly and offers a way out.
  - label: curt
    score: 0.4
    definition: Not rude, but bare or cold.
    examples: ["No dogs."]
  - label: rude
    score: 0
    definition: It blames, mocks or dismisses the visitor.
