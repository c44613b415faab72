"""Judge the museum's answers with a model.

Usage: python examples/with_a_model.py MODEL [BASE_URL]

Without a base URL it calls OpenAI, with the key in OPENAI_API_KEY.
"""

import sys
from pathlib import Path

from judgegraph import Model, evaluate, hallucination, rubric

if len(sys.argv) not in (2, 3):
    sys.exit(__doc__)

model = Model(model=sys.argv[1], base_url=sys.argv[2] if len(sys.argv) == 3 else None)
report = evaluate(
    Path(__file__).parent / "museum" / "answers.jsonl",
    [hallucination(model), rubric("The reply stays polite.", model, name="polite")],
    gates=[{"min_pass_rate": 0.75}],
    max_calls=60,
)
print(report)
sys.exit(report.exit_code)
