input: Please refund order 7.
expected:
  tool_calls:
    - {name: look_up, args: {order: 7}}
    - {name: refund, args: {order: 7}}
