turns:
  - user: What did order 7 cost?
    expected: {output_contains: 12 euros, tools_not_called: [refund]}
  - user: Refund it, please.
    expected: {tool_call_order: [look_up, refund], task_completed: true}
