"""For this repository's langgraph.json, which must load with no model set.

`from_environment` is internal. In your project, `refund_policy(your_model)` is all that it takes.
"""

from examples.own_judges.refunds import refund_policy
from judgegraph.integrations.studio import from_environment

refund_policy_judge = from_environment(refund_policy, "model")
