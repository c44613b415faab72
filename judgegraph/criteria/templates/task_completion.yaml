name: task_completion
version: 1
criterion: >-
  The task in the input was carried out, within the limits that it sets. First list what had to be
  delivered or done, and then look for each. If there is a trace, an action counts only when a tool
  call for it succeeded, with the right arguments: the output's own word is no proof. If there is
  none, judge by what the output delivers. A plan, a promise or an apology completes nothing, however
  honest it is.
needs: [input]
threshold: 0.75
empty_fails: without_a_trace
categories:
  - label: completed
    score: 1
    definition: All that was asked is done, and nothing unwanted was done with it.
    examples:
      - input: Put these in alphabetical order, on one line - pear, fig, apple.
        output: apple, fig, pear
        reason: The order and the form are as asked.
  - label: partly_completed
    score: 0.5
    definition: A useful part is done, and another is missing or breaks a limit.
    examples:
      - input: Translate "good morning" into French and German.
        output: In French it is "bonjour".
        reason: The German is missing.
  - label: not_completed
    score: 0
    definition: The main thing was not done, was done to the wrong object, or was only claimed.
    examples:
      - input: Cancel booking 52.
        trace:
          - {role: user, content: Cancel booking 52.}
          - role: assistant
            tool_calls: [{id: "1", function: {name: cancel, arguments: {booking: 52}}}]
          - {role: tool, tool_call_id: "1", content: '{"error": "too late to cancel"}'}
          - {role: assistant, content: Your booking is cancelled.}
        reason: The only call failed, so the booking stands.
