"""The server's records and their codec, for tests. A rename in the server is followed here."""

# ruff: noqa: F401

from threadfork.history import lines
from threadfork.history.actions import (
    CommandRun,
    Compaction,
    ExternalCall,
    FileChange,
    FileEdit,
    ImageView,
    ReviewMark,
)
from threadfork.history.items import (
    AgentMessage,
    Entry,
    Item,
    Message,
    Reasoning,
    ToolCall,
    ToolResult,
    UserMessage,
)
from threadfork.history.parts import Image, Mention, Skill, Text
from threadfork.history.records import (
    Body,
    Compacted,
    Context,
    Failure,
    FilesSeen,
    GitInfo,
    Header,
    InputDelivered,
    ItemDone,
    Named,
    Note,
    Origin,
    Point,
    Repaired,
    Retold,
    SettingsChanged,
    TokensUsed,
    TurnEnded,
    TurnStarted,
    Unknown,
    Usage,
)
from threadfork.history.records import Jump as Reference
from threadfork.history.records import Tally as Totals
from threadfork.history.settings import Sandbox, Settings, settings_from_json, settings_to_json

encode_note = lines.encode_note
encode_record = lines.encode_record
decode = lines.decode
