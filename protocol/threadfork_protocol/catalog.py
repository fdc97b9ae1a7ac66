"""What a client can choose from: models, providers, permission profiles and skills."""

from typing import Literal

from threadfork_protocol.base import PageParams, WireModel
from threadfork_protocol.files import PathText


class ModelListParams(PageParams):
    model_provider: str | None = None


class ReasoningEffortOption(WireModel):
    reasoning_effort: str
    description: str


class Model(WireModel):
    id: str
    model: str
    display_name: str
    description: str
    hidden: bool
    is_default: bool
    default_reasoning_effort: str
    supported_reasoning_efforts: list[ReasoningEffortOption]
    input_modalities: list[Literal["text", "image"]] | None = None


class ModelListResponse(WireModel):
    data: list[Model]
    next_cursor: str | None = None


class GatewayAuth(WireModel):
    mode: Literal["none", "environmentVariable", "externallyConfigured"]
    env_key: str | None = None


class ProviderSettings(WireModel):
    type: Literal["openai", "customGateway"]
    auth: GatewayAuth | None = None


class ModelProviderSummary(WireModel):
    id: str
    name: str
    can_edit: bool
    settings: ProviderSettings
    base_url: str | None = None


class ModelProviderListResponse(WireModel):
    data: list[ModelProviderSummary]
    default_provider_id: str
    can_change_default: bool


class GetAccountResponse(WireModel):
    account: None = None
    requires_openai_auth: bool


class GetAuthStatusResponse(WireModel):
    auth_method: None = None
    auth_token: None = None
    requires_openai_auth: bool


class PermissionProfileListParams(PageParams):
    cwd: PathText | None = None


class PermissionProfileSummary(WireModel):
    id: str
    allowed: bool
    description: str | None = None


class PermissionProfileListResponse(WireModel):
    data: list[PermissionProfileSummary]
    next_cursor: str | None = None


class SkillsListParams(WireModel):
    cwds: list[PathText] | None = None


class SkillMetadata(WireModel):
    name: str
    description: str
    short_description: str | None = None
    path: str
    scope: Literal["repo", "user"]
    enabled: bool


class SkillErrorInfo(WireModel):
    path: str
    message: str


class SkillsListEntry(WireModel):
    cwd: str
    skills: list[SkillMetadata]
    errors: list[SkillErrorInfo]


class SkillsListResponse(WireModel):
    data: list[SkillsListEntry]
