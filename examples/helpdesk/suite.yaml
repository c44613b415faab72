name: helpdesk
dataset: questions.csv
target: agent:helpdesk
judges:
  grounded: {type: hallucination}
  right_figures: {type: "checks:right_figures"}
  right_tool: {type: trajectory}
gates:
  - {min_pass_rate: 0.6}
