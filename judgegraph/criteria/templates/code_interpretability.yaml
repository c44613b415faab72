name: code_interpretability
version: 1
criterion: >-
  A programmer who knows the language, but has not seen this code, can tell what it does and why.
  Look at the names, the flow of control, the size of each part, and whether any comments and
  explanations match the code. Clear code needs no comments, and the usual idioms of its language are
  fine. Whether the code is correct or fast does not count here.
threshold: 0.6
empty_fails: always
categories:
  - label: clear
    score: 1
    definition: One reading shows its purpose and how it works.
    examples:
      - output: |
          def overdue(invoices, today):
              return [invoice for invoice in invoices if invoice.due_date < today]
        reason: The names say all that a reader needs.
  - label: readable
    score: 0.7
    definition: Its purpose is clear, and a few vague names or unexplained values slow the reader down.
    examples:
      - output: |
          def is_expired(session, now):
              diff = now - session.started
              return diff > 1800
        reason: The aim is plain, but 1800 has no name or unit.
  - label: obscure
    score: 0.3
    definition: The reader must trace it step by step to learn what it is for.
    examples:
      - output: "f = lambda a, k: [x for i, x in enumerate(a) if not i % k and x[2] & 4]"
        reason: Nothing says what a, k, the index 2 or the mask 4 stand for.
  - label: misleading
    score: 0
    definition: Its names, comments or explanation say something other than what it does, or it holds no code.
    examples:
      - output: |
          def count_users(db):  # read-only
              db.execute("DELETE FROM users WHERE active = 0")
        reason: The name and the comment promise a count, and it deletes rows.
