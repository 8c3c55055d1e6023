"""What a test can see of a turn."""

from dataclasses import dataclass

from deepseek_harness.api import final_response, finish_reason
from support.harness_model import Json, ModelRequest


@dataclass(frozen=True)
class Notice:
    """Text that the plugin added to the conversation, and its one-line summary."""

    summary: str
    text: str


@dataclass(frozen=True)
class CommandResult:
    """The output of a slash command."""

    text: str
    failed: bool


@dataclass(frozen=True)
class Turn:
    """The requests that the model received, and the session's events."""

    session_id: str
    requests: list[ModelRequest]
    events: list[Json]

    @property
    def final_response(self) -> str:
        return final_response(self.events)

    @property
    def finish_reason(self) -> str | None:
        """`completed`, `blocked`, `aborted` or `error`."""
        return finish_reason(self.events)

    @property
    def notices(self) -> list[Notice]:
        """Afterword's notices that entered the conversation, in order."""
        messages = (event["data"] for event in self.events if event["type"] == "user/message")
        return [
            Notice(message["source"]["summary"], message["content"][0]["text"])
            for message in messages
            if message["source"]["kind"] == "plugin:afterword"
            or message["source"].get("plugin") == "afterword"
        ]

    @property
    def summaries(self) -> list[str]:
        return [notice.summary for notice in self.notices]

    @property
    def tool_results(self) -> list[str]:
        """The results of this turn's tool calls, as the model received them."""
        count = sum(event["type"] == "tool/result" for event in self.events)
        return self.requests[-1].tool_results[-count:] if count else []


@dataclass(frozen=True)
class HeadlessRun:
    """The result of a headless run. `final_response` is all of its stdout."""

    final_response: str
    stderr: str
    requests: list[ModelRequest]
