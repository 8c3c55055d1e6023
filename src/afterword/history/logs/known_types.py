"""Known row types of each host's session log. A type that no parser knows is reported as a gap."""


def _names(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


# From the runtimes 0.1.1, 0.1.5 and 0.2.1. The `-chunks` rows are format 0's packed deltas.
HARNESS_BOOKKEEPING = _names("""
    agent-preset/selected agent/inbox/spliced approval/asked approval/decided approval/policy
    assistant/attempt assistant/chunk command/done command/run compaction/end compaction/prune
    compaction/start compaction/summary deliverables/presented developer/message
    feedback/message-delete feedback/message-put feedback/record goal/change hook/invoked
    hook/result image/offload job/registered job/settled llm/retry llm/retry-started model/selection
    permission/preset plan/mode reasoning-chunks request/context request/header sandbox/mode
    schedule/change session-log-deepseek/delivery-accepted session/end-seed session/title
    session/title-llm-request step/end step/start subagent/catalog subagent/descriptor
    subagent/model-selection-policy system/message team/member team/message/delivered
    team/message/queued team/task text-chunks todo/write tool-call-chunks tool-workflow/agent-end
    tool-workflow/agent-start tool-workflow/run-end tool-workflow/run-start tool/call
    tool/code-dispatch tool/code-dispatch-start tool/ptc-dispatch tool/ptc-dispatch-start
    tool/result turn/end web/deepseek-search-llm-request working-directory/change workspace/changes
""")

CLAUDE_CODE_BOOKKEEPING = _names("""
    agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-route
    api-request-shape artifact-autoreact-ledger artifact-comment-monitor atis-latch
    attribution-snapshot bridge-session call-started content-replacement cost-state custom-title
    dev-mods file-history-delta file-history-snapshot fork-context-ref frame-link
    history-suppression isolation-latch last-prompt marble-origami-commit marble-origami-snapshot
    mode permission-mode pr-link progress queue-operation relocated speculation-accept summary
    system tag task-summary tools-used worktree-state
""")

CODEX_ROWS = _names("""
    compacted inter_agent_communication inter_agent_communication_metadata response_item
    token_usage_record turn_context world_state
""")

CODEX_EVENTS = _names("""
    agent_reasoning agent_reasoning_raw_content collab_agent_interaction_end collab_agent_spawn_end
    collab_close_end collab_resume_end collab_waiting_end context_compacted
    dynamic_tool_call_request dynamic_tool_call_response entered_review_mode error exec_command_end
    exited_review_mode guardian_assessment image_generation_end item_started mcp_tool_call_end
    patch_apply_end sub_agent_activity thread_goal_updated thread_name_updated thread_rolled_back
    thread_settings_applied token_count undo_completed view_image_tool_call web_search_end
""")

CODEX_ITEMS = _names("""
    CollabAgentToolCall CommandExecution ContextCompaction DynamicToolCall EnteredReviewMode
    ExitedReviewMode Extension FileChange FunctionCallOutput HookPrompt ImageGeneration ImageView
    McpToolCall Plan Reasoning Sleep SubAgentActivity WebSearch
""")
