name: text_quality
version: 1
criterion: >-
  The output is well-made text in its own language and kind. Look at grammar and spelling, whether
  each sentence follows from the last, needless repetition, whether it ends where it should, and debris
  such as broken characters, stray markup or unfilled placeholders. Short, plain or informal text can
  be excellent, and lists, tables and code need not be sentences. Whether it is true or useful does not
  count here.
threshold: 0.6
empty_fails: always
categories:
  - label: clean
    score: 1
    definition: It reads easily and needs no editing.
    examples:
      - output: Your parcel left our depot this morning. It should reach you by Friday.
        reason: It is correct, clear and whole.
  - label: minor_flaws
    score: 0.7
    definition: A few slips or wordy phrases, none of which makes the reader stop.
    examples:
      - output: We have recieved your request and will be getting back to you in due course of time.
        reason: One misspelling and a wordy ending leave the meaning clear.
  - label: poor
    score: 0.3
    definition: Errors, repetition or disorder make the reader work for the meaning.
    examples:
      - output: The plan is good because is good plan, and also the plan it being good for planning also.
        reason: It is ungrammatical and goes round in a circle.
  - label: broken
    score: 0
    definition: It is cut off, garbled, stuck in a loop, or holds debris that a reader should never see.
    examples:
      - output: Dear {customer_name}, thank you for your</div> and we will
        reason: It has an unfilled placeholder and a stray tag, and stops in mid-sentence.
