"""What a client can choose from: models, providers, permission profiles and skills."""

from typing import Literal

from threadfork_protocol.base import PageParams, WireModel
from threadfork_protocol.files import AbsolutePath, PathText


class ModelListParams(PageParams):
    model_provider: str | None = None
    """Whose models to list, by an `id` from `modelProvider/list`. By default, the provider that the
    config chooses."""


class ReasoningEffortOption(WireModel):
    reasoning_effort: str
    """A value for `effort` in `turn/start`, such as `low` or `high`."""
    description: str
    """A line for a picker."""


class Model(WireModel):
    id: str
    """Identifies the row, and is always the same as `model`."""
    model: str
    """The name to pass as `model` when you start a thread or a turn."""
    display_name: str
    """Always the same as `model`: the server has no friendlier names."""
    description: str
    """A line for a picker: what names the model, its provider, and its window if that is known."""
    hidden: bool
    """Always false: every listed model may be shown."""
    is_default: bool
    """True for the first row only, which is the config's model if it names one for this provider.
    """
    default_reasoning_effort: str
    """The effort to preselect: the config's, else the model's usual one, else `medium`."""
    supported_reasoning_efforts: list[ReasoningEffortOption]
    """The efforts that the model is known to take. For an unknown model they are `low`, `medium`,
    `high` and the config's."""
    input_modalities: list[Literal["text", "image"]] | None = None
    """Includes `image` unless the model is known not to see images."""


class ModelListResponse(WireModel):
    data: list[Model]
    """The models that the config names, then the others that the provider offers."""
    next_cursor: str | None = None
    """Pass it as `cursor` for more models. Null on the last page."""


class GatewayAuth(WireModel):
    mode: Literal["none", "environmentVariable", "externallyConfigured"]
    """`environmentVariable` if the key is read from `envKey`, `externallyConfigured` if the config
    gives a token or headers in another way, and otherwise `none`."""
    env_key: str | None = None
    """The name of the variable that holds the key, never its value. It need not be set."""


class ProviderSettings(WireModel):
    type: Literal["openai", "customGateway"]
    """`openai` for the built-in OpenAI provider, and `customGateway` for every other."""
    auth: GatewayAuth | None = None
    """Where a `customGateway` gets its credentials. Absent for `openai`."""


class ModelProviderSummary(WireModel):
    id: str
    """The value to pass as `modelProvider`, and the key under `[model_providers]` in the config."""
    name: str
    """A label to show: the `name` in the provider's table, or else its id."""
    can_edit: bool
    """Always false. Change a provider with `config/value/write`."""
    settings: ProviderSettings
    """Which kind of provider it is, and how it authenticates."""
    base_url: str | None = None
    """The address of its API, as far as that holds no secret. Null if it has none to show."""


class ModelProviderListResponse(WireModel):
    data: list[ModelProviderSummary]
    """The providers of the config, then the built-in ones, whether or not they have a key."""
    default_provider_id: str
    """The provider that a new thread gets. It is `echo`, the offline stand-in, if no model is
    configured."""
    can_change_default: bool
    """Always false. Write `model_provider` with `config/value/write` instead."""


class PermissionProfileListParams(PageParams):
    cwd: PathText | None = None
    """A project's folder. If the project is trusted, the profiles of its own config are listed too.
    """


class PermissionProfileSummary(WireModel):
    id: str
    """The value to pass as `permissions`. Built-in profiles start with a colon, as `:workspace`
    does."""
    allowed: bool
    """False if the administrator's requirements bar the profile, or it extends one that does not
    exist."""
    description: str | None = None
    """What the profile permits, in a line. For one of the config's, its `description` key or null.
    """


class PermissionProfileListResponse(WireModel):
    data: list[PermissionProfileSummary]
    """The three built-in profiles, then those under `[permissions]` in the config."""
    next_cursor: str | None = None
    """Pass it as `cursor` for more profiles. Null on the last page."""


class SkillsListParams(WireModel):
    cwds: list[PathText] | None = None
    """The folders to find skills for, each of which gets an entry. By default, the server's own
    folder."""


class SkillMetadata(WireModel):
    name: str
    """From the front matter of the skill's file, or else the name of its folder."""
    description: str
    """When to use the skill, from its front matter. The model chooses skills by this text."""
    short_description: str | None = None
    """`metadata.short-description` of the front matter, for a menu. Null if it has none."""
    path: str
    """The skill's `SKILL.md`. Pass it in a `skill` input to have the model follow it."""
    scope: Literal["repo", "user"]
    """`repo` if it was found in the project, and `user` if in the user's own folders."""
    enabled: bool
    """False if `skills.config` in the config switches it off, so that the model is not told of it.
    """


class SkillErrorInfo(WireModel):
    path: str
    """The skill's file, or the config file, that could not be read."""
    message: str
    """What is wrong with that file, to show to the user."""


class SkillsListEntry(WireModel):
    cwd: str
    """The folder as the request spelled it."""
    skills: list[SkillMetadata]
    """The project's and the user's skills that a thread in this folder finds, disabled ones too."""
    errors: list[SkillErrorInfo]
    """The files that were passed over, such as a skill with bad front matter."""


class SkillsListResponse(WireModel):
    data: list[SkillsListEntry]
    """One entry for each of `cwds`, in their order."""


class SkillsExtraRootsSetParams(WireModel):
    extra_roots: list[AbsolutePath]
    """Folders to find skills in for every thread, in place of those set before. They last until
    the server ends."""


class SkillsConfigWriteParams(WireModel):
    path: AbsolutePath | None = None
    """The skill's `SKILL.md`. Give this or `name`."""
    name: str | None = None
    """The name of the skill, wherever it lies."""
    enabled: bool
    """Whether the model is to be told of it."""


class SkillsConfigWriteResponse(WireModel):
    effective_enabled: bool
    """Whether it is on now. A flag or a profile can override what was saved."""
