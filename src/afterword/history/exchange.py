"""Groups what was said into turns, which are kept or left out whole."""

from dataclasses import dataclass, field

from afterword.history.logs import Said
from afterword.text.prompts import is_private


@dataclass
class Exchange:
    """The messages of one turn, or of a part of a very long one."""

    said: list[Said] = field(default_factory=list)
    size: int = 0
    is_left_out: bool = False

    def add(self, said: Said) -> None:
        self.is_left_out |= said.role == "user" and is_private(said.text)
        self.said.append(said)
        self.size += len(said.text)

    def continued(self) -> "Exchange":
        return Exchange(is_left_out=self.is_left_out)
