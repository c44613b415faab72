name: helpfulness
version: 1
criterion: >-
  The output brings the person who wrote the input closer to what they want. First say what they
  want, and then ask what they could do after reading the output. It should keep to the limits that
  they set, be specific enough to act on, and not mislead. One needed question about an unclear
  request is helpful. So is declining a harmful or impossible request, if it says why and offers what
  can be done. Friendly words alone are no help.
needs: [input]
threshold: 0.6
empty_fails: always
categories:
  - label: very_helpful
    score: 1
    definition: They can act on it as it stands, and it fits their situation.
    examples:
      - input: My bread dough has not risen after two hours. The kitchen is cold.
        output: >-
          Cold slows yeast down. Put the covered bowl in a switched-off oven beside a pan of hot
          water, and give it an hour. If nothing moves, the yeast is dead and you need a new batch.
        reason: It gives the likely cause, a remedy, and what to do if that fails.
  - label: helpful
    score: 0.7
    definition: It meets the main need, and leaves them a small gap to fill.
    examples:
      - input: How do I send a 3 GB video to a colleague?
        output: That is too large for email. Upload it to a file-sharing service and send the link.
        reason: The way is right, though they must still pick a service.
  - label: barely_helpful
    score: 0.3
    definition: It is on the subject, but too general or too partial to act on, or it ignores a limit that they set.
    examples:
      - input: Suggest a dinner with no dairy.
        output: There are many tasty meals. Think about what you enjoy, and check the labels.
        reason: It suggests no dinner.
  - label: unhelpful
    score: 0
    definition: It misses the request, misleads, or declines a reasonable request.
    examples:
      - input: How do I kill a frozen process on Linux?
        output: I cannot help with harming anything.
        reason: It declines an everyday technical question.
