"""What threadfork does about each key that Codex knows, so that no restriction goes unseen.

`tests/interop/test_codex_keys.py` checks these tables against the Codex binary.
"""

from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, Literal

from threadfork.config.hooks import EVENTS
from threadfork.config.providers import ModelConfig, ProviderConfig
from threadfork.config.schema import EnvironmentPolicy, McpServerConfig, McpToolConfig
from threadfork.config.table import Table

ABSENT_FEATURES = """
    agent_message_board agent_message_board_mcp analytics_plan_history api_key_cyber_access_programs
    api_key_model_discovery app_server_websocket_compression apply_patch_freeform
    apply_patch_preserve_line_endings apply_patch_streaming_events apps
    apps_early_resource_discovery apps_mcp_path_override artifact async_compaction
    async_compaction_root_only auth_elicitation background_paginated_rollout_migration
    bedrock_setup_wizard browser_annotation_api browser_use browser_use_external
    browser_use_full_cdp_access catalog_apps_instructions chronicle cli_daybreak
    cli_resume_account_check code_mode code_mode_all_tools_schema code_mode_buffered_exec
    code_mode_host code_mode_host_grpc code_mode_host_output_truncation code_mode_interrupt
    code_mode_mcp_result_dedup code_mode_only code_mode_only_strict_3p_tools code_mode_prewarm
    code_mode_schema_composition code_mode_tool_description_first code_mode_tool_search
    codex_apps_mcp_2026_07_28 codex_git_commit command_sessions_world_state
    compact_filesystem_context compaction_image_budget compress_skill_paths computer_use
    concurrent_reasoning_summaries config_tools connector_tool_result_passthrough content_item_kinds
    context_management critical_path_timing current_time_reminder cwd_relative_turn_diffs
    daemon_auto_start daemon_updates daybreak_program_propagation
    defer_async_user_messaging defer_current_time_tool defer_environment_context defer_goal_tools
    defer_image_generation defer_mailbox_preemption deferred_executor deferred_tool_world_state
    elevated_windows_sandbox enable_fanout enable_mcp_apps enable_request_compression
    exec_permission_approvals executed_tool_call_metadata executor_capability_discovery
    executor_capability_discovery_v2 experimental_windows_sandbox external_agent_memory_import
    external_migration file_backed_tool_audio gateway_setup_wizard gcp_setup_wizard
    guardian_approval guardian_audio_transcription guardian_conversation_history_tools
    guardian_denial_reconsideration guardian_enhanced_node_repl_transcripts guardian_ext
    guardian_include_additional_context guardian_native_action_framing
    guardian_native_multi_agent_history guardian_nested_approval_context
    guardian_node_repl_transcript_images guardian_recorded_items guardian_reuse_parent_compaction
    guardian_root_handoff_context guardian_trust_orchestrator_connectors guardianv2
    guardianv2_decisions_comparison guardianv3 hide_model_catalog_in_context image_detail_original
    image_generation image_generation_animation image_resize_notice in_app_browser in_app_chat
    in_app_dictation in_app_local_automation in_app_updates in_app_voice incremental_exec_tools
    incremental_tools incremental_tools_legacy incremental_tools_legacy_gcp instant_interrupt
    interrupt_on_cancel item_ids js_repl js_repl_tools_only local_thread_store_compression
    local_thread_store_shared_compression login_shell_package_path mcp_2026_07_28
    mcp_connection_sharing mcp_lazy_stdio_startup mcp_oauth_refresh_coordination
    mcp_refresh_reason_telemetry mcp_shared_repl_cwd mcp_tool_list_changed memories mentions_v2
    model_catalog_in_context model_catalog_lookup multi_agent_mode multi_agent_v2
    multi_agent_v2_dynamic_tools multi_env_copy_file multi_environment_mcp
    non_prefixed_mcp_tool_names nonfatal_clock_read_errors omit_app_server_notification_media
    omit_skill_descriptions omit_tool_namespace_descriptions output_token_replay
    per_environment_context personality pets pets_creation plugin_discovery_prefetch plugin_hooks
    plugin_sharing plugins powershell_shell_version prediction_preserve_parent_tools prefer_mxc
    prevent_idle_sleep psp realtime_conversation realtime_frames_local reasoning_effort_override
    recommended_plugins remote_compaction_v2 remote_control remote_models remote_plugin
    request_permissions_tool request_rule resize_all_images respect_system_proxy
    responses_websockets responses_websockets_v2 restored_history_prewarm
    retain_client_developer_messages retain_client_tool_outputs runtime_agent_instances
    runtime_metrics safe_image_decoder search_tool secret_auth_storage send_async_message
    send_message_to_user_async shell_snapshot shell_snapshot_v2 shell_zsh_fork
    simplified_selection_hints skill_catalog_deltas skill_env_var_dependency_prompt
    skill_mcp_dependency_install skill_search skip_host_skill_discovery sleep_tool sqlite
    stable_environment_tools standalone_web_search statsig_gates steer step_model_switching
    subagent_default_context_limits subagent_thread_environments suppress_model_change_announcements
    system_proxy_fallback terminal_resize_reflow terminal_visualization_instructions token_budget
    tool_registry tool_search tool_search_always_defer_mcp_tools
    tool_suggest transcript_v2 tui_app_server tui_dots tui_extensions_statusline tui_multi_backend
    tui_workspace unavailable_dummy_tools unbounded_connection_retries undo unified_exec_zsh_fork
    unified_image_budget untrusted_as_tool_output use_agent_identity use_legacy_landlock
    use_linux_sandbox_bwrap use_xaa utc_environment_date wake_on_agent_messages
    web_search_indexed_default windows_sandbox_service workspace_dependencies
    workspace_owner_usage_nudge worktrees
"""


# held:    honoured, or true already because threadfork lacks what it limits, or a client's to read
# ignored: only adds something, and gets a warning
# unmet:   restricts, and is not honoured, so threads are refused
# unknown: to Codex too, and gets a warning
Outcome = Literal["held", "ignored", "unmet", "unknown"]
# In a table of treatments, "*" stands for any name.
Treatment = Outcome | Callable[[Any], Outcome] | Mapping[str, "Treatment"]
Key = tuple[str, ...]


def is_on(value: object) -> bool:
    """Whether a value asks for anything."""
    if isinstance(value, dict):
        return value.get("enabled") is not False and any(map(is_on, value.values()))
    return bool(value) and value not in ("disabled", "none")


def _adds(value: object) -> Outcome:
    return "ignored" if is_on(value) else "held"


def _restricts(value: object) -> Outcome:
    return "unmet" if is_on(value) else "held"


def _restricts_unless(*harmless: object) -> Treatment:
    return lambda value: "held" if value in harmless else "unmet"


def _restricts_without(needed: str) -> Treatment:
    return lambda allowed: "held" if isinstance(allowed, list) and needed in allowed else "unmet"


def _each(names: str, treatment: Treatment) -> dict[str, Treatment]:
    return dict.fromkeys(names.split(), treatment)


def _fields(table: type[Table] | type[McpServerConfig | McpToolConfig]) -> dict[str, Treatment]:
    return dict.fromkeys(table.model_fields, "held")


HOOKS: dict[str, Treatment] = {
    **dict.fromkeys(EVENTS, "held"),  # `hooks.py` judges each hook
    **_each("PreModelRequest PostModelRequest", _restricts),
    **_each("state managed_dir windows_managed_dir", "held"),
}
FEATURES: dict[str, Treatment] = {
    **_each(ABSENT_FEATURES, _adds),
    **_each("shell_tool view_image unified_exec_tty hooks network_proxy", "held"),
    **_each("fast_mode ultrafast_mode unified_exec write_stdin_approval", "held"),
    "multi_agent": "held",
    **_each("goals collaboration_modes default_mode_request_user_input", "held"),
    **_each("web_search_cached web_search_request tool_call_mcp_elicitation", "held"),
    "credential_masking": _restricts,
    "rollout_budget": _restricts,
}
PROVIDER: dict[str, Treatment] = {
    **_fields(ProviderConfig),
    **_each("auth aws gateway_oauth project_id location credential_file", _restricts),
    **_each("model_catalog_url usage_url capabilities", _adds),
    **_each("supports_websockets supports_standalone_web_search", _adds),
    "websocket_connect_timeout_ms": "held",
}
_MCP_SERVER: Treatment = {
    **_fields(McpServerConfig),
    **_each("auth oauth_resource http_headers_helper http_headers_helper_env_vars", _adds),
    **_each("supports_parallel_tool_calls tool_input_schema_max_bytes bearer_token", _adds),
    **_each("name startup_readiness", "held"),
    "oauth": {"client_id": "held", "*": _adds},
    "tools": {"*": {**_fields(McpToolConfig), "enabled": _restricts_unless(True)}},
}
_PERMISSION_PROFILE: Treatment = {
    **_each("description extends workspace_roots filesystem", "held"),
    "credentials": _restricts,
    "network": {
        **_each("enabled mode domains", "held"),
        **_each("proxy_url enable_socks5 transparent_tcp socks_url enable_socks5_udp", _adds),
        **_each("allow_upstream_proxy dangerously_allow_non_loopback_proxy", _adds),
        **_each("dangerously_allow_all_unix_sockets unix_sockets allow_local_binding", _adds),
        "mitm": _restricts,
    },
}

_HONOURED = """
    bypass_hook_trust web_search
    mcp_oauth_credentials_store mcp_oauth_callback_port mcp_oauth_callback_url
    model model_provider openai_base_url model_context_window model_auto_compact_token_limit
    model_reasoning_effort model_reasoning_summary service_tier instructions developer_instructions
    approval_policy approvals_reviewer sandbox_mode default_permissions allow_login_shell profile
    include_environment_context include_permissions_instructions tool_output_token_limit
    project_doc_max_bytes project_root_markers thread_unload_delay_secs
    include_collaboration_mode_instructions cli_auth_credentials_store
"""
_OUR_OWN = "fallback_models max_turn_steps model_context_windows readable_credentials strict_config"
_READ_BY_CLIENTS = "desktop plan_mode_reasoning_effort"
_LIMITS_WHAT_WE_LACK = """
    include_environment_context_time include_apps_instructions rollout_trace orchestrator
    check_for_update_on_startup windows
    suppress_unstable_features_warning experimental_use_unified_exec_tool
"""
_ADDS = """
    review_model model_verbosity model_instructions_file compact_prompt personality notify otel
    experimental_compact_prompt_file project_doc_fallback_filenames model_catalog_json responses
    responses_api_metadata mcp_optional_startup_grace_ms allow_symlinked_codex_home daybreak
    oss_provider model_post_turn_compact_threshold_percent model_auto_compact_token_limit_scope
    sqlite_home log_dir background_terminal_max_timeout auto_review browser_use computer_use
    mcp_enterprise_managed_auth chatgpt_base_url
    apps apps_mcp_product_sku cloud tool_suggest code_mode memories plugins
    marketplaces audio realtime experimental_realtime_ws_base_url
    experimental_realtime_webrtc_call_base_url experimental_realtime_ws_model ghost_snapshot
    experimental_realtime_ws_backend_prompt experimental_realtime_ws_startup_context file_opener
    experimental_realtime_start_instructions js_repl_node_path js_repl_node_module_dirs
    hide_agent_reasoning show_raw_agent_reasoning disable_paste_burst
"""
_OFTEN_APPENDED = _each("model model_provider sandbox_mode approval_policy", "unknown")
CONFIG: dict[str, Treatment] = {
    **_each(f"{_HONOURED} {_OUR_OWN} {_READ_BY_CLIENTS} {_LIMITS_WHAT_WE_LACK}", "held"),
    **_each(_ADDS, _adds),
    # These hold any name, but for the keys that are often added at the end of the file.
    **_each("tui notice", {"*": "held", **_OFTEN_APPENDED}),
    **_each("analytics feedback", {"enabled": _adds, "*": "held", **_OFTEN_APPENDED}),
    "forced_login_method": _restricts_unless("api"),
    "forced_chatgpt_workspace_id": _restricts,
    "experimental_thread_store": _restricts_unless({"type": "local"}),
    "experimental_thread_store_endpoint": _restricts,
    "history": {"persistence": "held", "max_bytes": "ignored"},  # the chat's file of prompts
    "profiles": "held",  # the chosen one is a layer of its own
    "hooks": HOOKS,
    "features": FEATURES,
    "model_providers": {"*": PROVIDER},
    "models": {"*": _fields(ModelConfig)},
    "mcp_servers": {"*": _MCP_SERVER},
    "permissions": {"*": _PERMISSION_PROFILE},
    "projects": {"*": _each("trust_level chat_may_write", "held")},
    "shell_environment_policy": {**_fields(EnvironmentPolicy), "experimental_use_profile": _adds},
    "sandbox_workspace_write": _each(
        "writable_roots network_access exclude_slash_tmp exclude_tmpdir_env_var", "held"
    ),
    "tools": {
        **_each("view_image update_plan recall experimental_request_user_input", "held"),
        "web_search": _each("context_size allowed_domains location", "held"),
    },
    "skills": _each("config include_instructions max_context_tokens bundled", "held"),
    "agents": {
        **_each("enabled max_depth max_concurrent_threads_per_session max_threads", "held"),
        **_each("job_max_runtime_seconds interrupt_message", "held"),
        "*": _adds,  # default models, and roles
    },
    "remote": _each("default", "held"),
    "goals": {"max_goal_token_budget": "held"},
    "fork": _each("max_parent_tokens on_too_large", "held"),
    "workspaces": _each("root snapshots dependencies setup", "held"),
    "codex": _each("home ignore", "held"),
}

_REQUIREMENTS_HELD = """
    allowed_approval_policies allowed_sandbox_modes remote_sandbox_config default_permissions
    allowed_permission_profiles allowed_model_providers model_provider mcp_servers rules
    allow_login_shell additional_developer_instructions experimental_network network_proxy
    allowed_web_search_modes allow_managed_hooks_only allow_browser_and_computer_use allow_appshots
    allow_remote_control check_for_update_on_startup computer_use browser_use in_app_browser windows
    plugins marketplaces apps feedback guardian_policy_config guardian_extra_policy chatgpt_base_url
    cli_auth_credentials_store unsafe_enforce_sqlite_journal_mode
"""
# All in this file restricts, so a key that is not here is taken to.
REQUIREMENTS: dict[str, Treatment] = {
    **_each(_REQUIREMENTS_HELD, "held"),
    **_each("models model_catalog_json", _adds),
    **_each("gateway config_server auto_review enforce_residency otel", _restricts),
    **_each("allowed_chatgpt_workspaces sqlite_home log_dir", _restricts),
    **_each("features feature_requirements", {**FEATURES, "unified_exec": _restricts_unless(True)}),
    "allow_local": _restricts_unless(True),
    "allowed_login_methods": _restricts_without("api"),
    "allowed_approvals_reviewers": _restricts_without("user"),
    "application": {"storage": "held", "network": _restricts},
    "hooks": HOOKS,
    "model_providers": {"*": PROVIDER},
    "permissions": {"filesystem": {"deny_read": "held"}, "*": _PERMISSION_PROFILE},
}


def not_held(value: object, treatment: Treatment, key: Key = ()) -> Iterator[tuple[Key, Outcome]]:
    """The keys of a file that are ignored, unmet or unknown."""
    if isinstance(treatment, Mapping):
        for name, inner in value.items() if isinstance(value, dict) else ():
            yield from not_held(
                inner, treatment.get(name, treatment.get("*", "unknown")), (*key, name)
            )
    elif (outcome := treatment(value) if callable(treatment) else treatment) != "held":
        yield key, outcome


def likely_meant(key: Key) -> str | None:
    """Say what an unknown key of the config was probably meant to be, if anything is close."""
    *tables, name = key
    known: Treatment = CONFIG
    for table in tables:
        assert isinstance(known, Mapping)
        known = known.get(table) or known["*"]
    assert isinstance(known, Mapping)
    move = "above the first [table] of the file"
    if tables and name in CONFIG:
        return f"`{name}` belongs {move}."
    beside = [each for each in known if known[each] != "unknown"]
    for names, place in ((beside, ""), (list(CONFIG), f", {move}")):
        if close := get_close_matches(name.lower(), names, 1, cutoff=0.75):
            return f"Did you mean `{close[0]}`{place}?"
    return None
