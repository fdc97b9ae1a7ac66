"""The `account/*` methods that need no vendor's service: logging in and out with an API key."""

import os

from anyio.to_thread import run_sync

from threadfork.config.login import takes_login
from threadfork.config.schema import Config
from threadfork.refusal import Refusal
from threadfork.rpc.dispatch import serves
from threadfork.rpc.envelope import to_json
from threadfork.rpc.handlers.config import IN_ORDER
from threadfork.rpc.peer import Call
from threadfork.threads.events import LoginChanged
from threadfork_protocol import account as wire
from threadfork_protocol import methods
from threadfork_protocol.base import Empty


@serves(methods.ACCOUNT_READ)
async def read_account(call: Call, params: Empty) -> wire.GetAccountResponse:
    async with IN_ORDER:
        try:
            config = await run_sync(call.manager.config.load)
        except Refusal:  # a client must get past its start, to show what is wrong
            config = Config()
    is_required = _depends_on_login(config)
    has_account = config.login_key and (is_required or not config.has_model)
    account = wire.Account(type="apiKey") if has_account else None
    return wire.GetAccountResponse(account=account, requires_openai_auth=is_required)


@serves(methods.GET_AUTH_STATUS)
async def read_auth_status(call: Call, params: Empty) -> wire.GetAuthStatusResponse:
    found = await read_account(call, params)
    return wire.GetAuthStatusResponse(
        auth_method="apikey" if found.account else None,
        auth_token=None,
        requires_openai_auth=found.requires_openai_auth,
    )


@serves(methods.ACCOUNT_LOGIN_START)
async def log_in(call: Call, params: wire.LoginAccountParams) -> wire.Account:
    if params.type != "apiKey":
        message = "threadfork does not offer this OpenAI service; log in with an API key instead"
        raise Refusal("vendor-service", message)
    async with IN_ORDER:
        await run_sync(call.manager.config.log_in, params.api_key or "")
    done = wire.AccountLoginCompletedNotification(login_id=None, success=True, error=None)
    call.notify(methods.ACCOUNT_LOGIN_COMPLETED.name, to_json(done))
    call.tell_everyone(LoginChanged(is_logged_in=True))
    return wire.Account(type="apiKey")


@serves(methods.ACCOUNT_LOGIN_CANCEL)
async def cancel_login(call: Call, params: Empty) -> wire.CancelLoginAccountResponse:
    return wire.CancelLoginAccountResponse(status="notFound")


@serves(methods.ACCOUNT_LOGOUT)
async def log_out(call: Call, params: Empty) -> Empty:
    async with IN_ORDER:
        await run_sync(call.manager.config.log_out)
    call.tell_everyone(LoginChanged(is_logged_in=False))
    return Empty()


def _depends_on_login(config: Config) -> bool:
    """Whether the default provider has its key from the login, or has none without one."""
    provider = config.provider_without_login(config.default_provider)
    if not (provider and takes_login(config.default_provider, provider)):
        return False
    return bool(config.login_key) or not os.environ.get(provider.env_key or "", "").strip()
