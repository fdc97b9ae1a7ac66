"""What a tool is, and what it can do during one call."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from threadfork import limits
from threadfork.history.items import Action, ExternalCall, Part, with_status
from threadfork.history.records import GoalStatus
from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.models.model import ToolSpec
from threadfork.tools.events import CommandApproval, PatchApproval, Question, ToolEvent, Warned
from threadfork.tools.results import clip_parts


class ToolError(Exception):
    """The call did not work. The model is told the message, and the turn goes on."""


class Declined(ToolError):
    """The user answered an approval with no."""


class TurnCancelled(Exception):
    """The user answered an approval by stopping the turn."""


class Arguments(BaseModel):
    """The base of a tool's arguments. Models are sloppy, so "5" may stand for 5."""

    model_config = ConfigDict(defer_build=True)


A = TypeVar("A", bound=Arguments)
_WITH_A_RULE = "acceptWithExecpolicyAmendment"
Policy = Literal["untrusted", "on-request", "never"]


def policy_of(settings: Settings) -> Policy:
    match settings.approval_policy:
        case "untrusted":
            return "untrusted"
        case "on-request" | {"granular": {"sandbox_approval": True}}:
            return "on-request"
    return "never"


class Host(Protocol):
    """The running turn, as a tool sees it."""

    def show(self, action: Action) -> None:
        """Announce an item as started."""

    def emit(self, event: ToolEvent) -> None: ...

    async def room(self) -> None:
        """Wait while a client is too far behind."""

    async def ask(self, question: Question) -> JsonObject | str:
        """A client's result, or the message of its error."""

    async def end_goal(self, status: GoalStatus) -> bool:
        """Give the thread's goal its last status. False if it has none to end."""


@dataclass(slots=True, eq=False, repr=False)
class Invocation:
    """One call. When it ends in any way, the item that was last tracked is stored and completed."""

    id: str  # the item's id too
    arguments: JsonObject
    settings: Settings
    host: Host
    approved: set[Hashable] = field(default_factory=set)  # for the session; the thread's own set
    item: Action | None = None
    allowed_prefix: tuple[str, ...] = ()  # that the user has just allowed for good

    def parse(self, shape: type[A]) -> A:
        given = {name: value for name, value in self.arguments.items() if value is not None}
        try:
            return shape.model_validate(given)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:3])
            raise ToolError(f"Invalid arguments: {'; '.join(faults)}") from None

    def track(self, item: Action) -> None:
        """Set the call's current item, and announce the first as started.

        An item that is left running is stored as failed.
        """
        if self.item is None:
            self.host.show(item)
        self.item = item

    def show_rejection(self, tool: str, why: Sequence[Part]) -> None:
        """Give a call that failed before it had an item a failed one, so that the user sees it."""
        if self.item is None:
            name = tool[: limits.TOOL_NAME_CHARS]
            self.track(item := ExternalCall(self.id, "client", None, name, self.arguments))
            self.track(replace(item, status="failed", parts=clip_parts(why)))

    @property
    def policy(self) -> Policy:
        return policy_of(self.settings)

    async def approve(self, question: CommandApproval | PatchApproval, *keys: Hashable) -> None:
        """Return if the user accepts, or has accepted all of `keys` for the session.

        Otherwise the item, which must be tracked already, is declined, and this raises.
        """
        if keys and self.approved.issuperset(keys):
            return
        answer = await self.host.ask(replace(question, keys=keys))
        decision = answer.get("decision") if isinstance(answer, dict) else None
        if decision == "acceptForSession":
            self.approved.update(keys)
        elif isinstance(decision, dict) and _WITH_A_RULE in decision:
            self._take_rule(question, decision[_WITH_A_RULE])
        elif decision != "accept":
            self.decline()
            raise TurnCancelled if decision == "cancel" else Declined("The user declined this.")

    def _take_rule(self, question: CommandApproval | PatchApproval, amendment: object) -> None:
        """Only the prefix that the question showed becomes a rule."""
        offered = question.prefix if isinstance(question, CommandApproval) else ()
        if offered and amendment == {"execpolicy_amendment": list(offered)}:
            self.allowed_prefix = offered
        else:
            self.host.emit(Warned("This runs once. No rule was saved, as it was not on offer."))

    def decline(self) -> None:
        self.item = self.item and with_status(self.item, "declined")


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    async def run(self, call: Invocation) -> Sequence[Part]:
        """What the model is told; text past the limit is cut in the middle. Raises ToolError."""
