"""A mock model that keeps the clients' hidden title threads apart from the conversation."""

import json

from tests.support.model import MockModel, completed, says

TITLE = "A made-up title"


class TitlingModel(MockModel):
    """A title is asked for during the first turn, and would race it for the next script."""

    def steps_for(self, seen):
        if (seen.body.get("text") or {}).get("format"):
            return [*says(json.dumps({"title": TITLE}), "title"), completed()]
        return super().steps_for(seen)
