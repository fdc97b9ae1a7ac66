"""A stand-in for the running turn, for calling one tool in-process."""

from threadfork.history.settings import Settings
from threadfork.tools.tool import Invocation


class FakeHost:
    def __init__(self):
        self.shown, self.events, self.questions = [], [], []
        self.decision = "accept"
        self.while_asking = lambda: None
        self.approved = set()
        self.call = None

    def invocation(self, arguments, **settings):
        self.call = Invocation("call-1", arguments, Settings(**settings), self, self.approved)
        return self.call

    def show(self, action):
        self.shown.append(action)

    def emit(self, event):
        self.events.append(event)

    async def room(self):
        pass

    async def ask(self, question):
        self.questions.append(question)
        self.while_asking()
        return {"decision": self.decision}
