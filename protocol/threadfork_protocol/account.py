"""Logging in with an OpenAI API key, which is the only kind of account."""

from typing import Literal

from pydantic import Field

from threadfork_protocol.base import WireModel


class Account(WireModel):
    type: Literal["apiKey"] = "apiKey"
    """The user has logged in with an API key."""


class GetAccountResponse(WireModel):
    account: Account | None = None
    """Null if nobody is logged in, or if the config's provider has no use for the login."""
    requires_openai_auth: bool
    """Whether the config's provider depends on the login. If so and `account` is null, ask the user
    for a key."""


class GetAuthStatusResponse(WireModel):
    auth_method: Literal["apikey"] | None = None
    """`apikey` if `account/read` would give an account."""
    auth_token: None = None
    """Always null: the server hands out no credentials."""
    requires_openai_auth: bool
    """As in `account/read`."""


class LoginAccountParams(WireModel):
    type: str
    """`apiKey`. Any other way to log in is refused."""
    api_key: str | None = Field(default=None, repr=False)
    """An OpenAI API key. It is stored as it is, and first tried by the next turn."""


class CancelLoginAccountResponse(WireModel):
    status: Literal["notFound"]
    """Always `notFound`: a login with a key ends at once, so none is ever pending."""


class AccountLoginCompletedNotification(WireModel):
    login_id: None = None
    """Always null, as a login with a key has no id."""
    success: bool
    """Always true. A login that fails gets an error reply instead."""
    error: None = None
    """Always null: a login that fails is refused at once."""


class AccountUpdatedNotification(WireModel):
    auth_mode: Literal["apikey"] | None = None
    """`apikey` after a login, and null after a logout."""
    plan_type: None = None
    """Always null: a key has no subscription."""
