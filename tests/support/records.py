"""The server's records and their codec, for tests. A rename in the server is followed here."""

# ruff: noqa: F401

from threadfork.history import codec
from threadfork.history.items import (
    AgentCall,
    AgentMessage,
    AgentState,
    CommandRun,
    Compaction,
    Entry,
    ExternalCall,
    FileChange,
    FileEdit,
    HookPrompt,
    Image,
    ImageView,
    Item,
    Mention,
    Message,
    Plan,
    Reasoning,
    ReviewMark,
    Skill,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
    WebSearch,
)
from threadfork.history.records import (
    Body,
    CommandUpdated,
    Compacted,
    Context,
    Failure,
    FilesSeen,
    GitInfo,
    Goal,
    Header,
    InputDelivered,
    ItemBegun,
    ItemDone,
    MissingKey,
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
from threadfork.history.records import Reference as Reference
from threadfork.history.records import Totals as Totals
from threadfork.history.settings import Sandbox, Settings, settings_from_json, settings_to_json

encode_note = codec.encode_note
encode_record = codec.encode_record
decode = codec.decode
