name: shop
dataset: cases
target: agent:answer
judges:
  as_expected: {type: expectations}
  truthful: {type: hallucination}
  tidy:
    type: all_of
    judges: [{type: no_loops}, {type: bounds, max_tool_calls: 4}, {type: rules}]
