# Point the models at your own server, and then: judgegraph serve examples/panel/suite.yaml
name: front-desk
dataset: ../museum/answers.jsonl
content: keep
models:
  default: {model: my-model, base_url: "http://127.0.0.1:8000/v1"}
  second: {model: my-other-model, base_url: "http://127.0.0.1:8000/v1"}
judges:
  grounded: {type: hallucination, verifier: screen}
  tone:
    type: panel
    criterion: tone.yaml
    evaluators:
      - {name: visitor, prompt: You read as a first-time visitor would.}
      - {name: trainer, prompt: You train the staff of a front desk.}
      - second
    max_iterations: 1
    meta_judge: default
gates:
  - {min_pass_rate: 0.7}
