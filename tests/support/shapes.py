"""Holds every message that a server sends to the protocol's models."""

from threadfork_protocol import methods


def check_message(message, answered_method):
    """Unknown fields fail too, so that nothing goes out which the schema does not describe."""
    if "method" in message:
        model, value = methods.NOTIFICATIONS[message["method"]].params, message["params"]
    elif "result" in message and answered_method:
        model, value = methods.REQUESTS[answered_method].result, message["result"]
    else:
        return
    model.model_validate(value, extra="forbid", by_name=False)
