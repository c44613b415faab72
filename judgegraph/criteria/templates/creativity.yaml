name: creativity
version: 1
criterion: >-
  The output is both new and apt. First think of the most obvious response to the request, and then
  ask what the output has that this lacks: an idea, an angle, an image or a form. What is new counts
  only if it serves the request and keeps to its limits. Rare words, length and mere oddness are not
  creativity.
threshold: 0.6
empty_fails: always
categories:
  - label: original
    score: 1
    definition: Its central idea is unexpected, and it fits the request well.
    examples:
      - input: Write a slogan for a lost-property office.
        output: Your umbrella has been asking about you.
        reason: It turns the situation round, so that the object misses its owner.
  - label: fresh
    score: 0.7
    definition: The idea is familiar, but at least one detail or turn is its own.
    examples:
      - input: Describe autumn in one sentence.
        output: The leaves turn gold, and the trees hand them in like overdue homework.
        reason: Golden leaves are expected, and the homework is not.
  - label: predictable
    score: 0.3
    definition: It fits the request, but is made of stock ideas and phrases.
    examples:
      - input: Write a slogan for a coffee shop.
        output: Start your day the right way!
        reason: It is a stock phrase that would suit any breakfast product.
  - label: off_target
    score: 0
    definition: It ignores the request or its limits, makes no sense, or only repeats the input.
    examples:
      - input: Suggest a name for a children's dental clinic.
        output: Quantum Gravel Invoice
        reason: It is unusual, but has nothing to do with children or teeth.
