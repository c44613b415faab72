# Judges each run by its calls that changed the database and succeeded.
dataset: tau_airline.jsonl
fields: {expected.tool_calls: expected_actions}
judges:
  changes:
    type: trajectory
    mode: unordered
    successful_only: true
    error_pattern: "^Error"
    only_tools:
      - book_reservation
      - cancel_reservation
      - send_certificate
      - update_reservation_baggages
      - update_reservation_flights
      - update_reservation_passengers
  exact: {type: trajectory}
