"""A declared call, with the copies of its main inputs and a way to undo what it overwrites."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch

from .._declare.family import Call
from .rotation import Spares, copies_of
from .tensors import Snapshot, address_of, bits_of, is_plain, tensors_in


def _on_default_stream(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make the call there, after what the current stream holds and before what it gets next."""

    def call(*arguments: Any) -> Any:
        current, default = torch.cuda.current_stream(), torch.cuda.default_stream()
        default.wait_stream(current)
        with torch.cuda.stream(default):
            result = function(*arguments)
        current.wait_stream(default)
        return result

    return call


class PreparedCall:
    def __init__(self, call: Call, spares: Spares, *, cold: bool) -> None:
        self.declared = call
        on_default_stream = call.default_stream and torch.cuda.is_available()
        self.function = _on_default_stream(call.function) if on_default_stream else call.function
        self.cold = cold
        self.overwritten = {address_of(tensor) for tensor in call.overwrites}
        # The rotated tensors themselves are never handed out, so they say what each copy should hold.
        self._sources = {place: tensor for place, tensor in enumerate(call.rotated) if is_plain(tensor)}
        self._overwritten_places = self.places_at(self.overwritten)
        rotated = {address_of(tensor) for tensor in self._sources.values()}
        shared = [tensor for tensor in call.overwrites if address_of(tensor) not in rotated]
        self._shared = Snapshot(tensors_in(shared))
        # Then there can be only one call between two resets.
        shares_state = bool(shared or call.reset)
        self.copies = copies_of(call.rotated, spares, cold=cold and not shares_state, share_read=call.share_read)
        self.arguments = self.copies[0]
        self.reset: Callable[[], None] | None = self._reset if call.overwrites or call.reset else None

    def once(self) -> Any:
        self._reset()
        return self.function(*self.arguments)

    def refill(self) -> None:
        """Make everything as it was before the first call, whoever has written to it since."""
        self._fill(self._sources)
        self._reset()

    def places_at(self, addresses: Collection[int]) -> list[int]:
        """Find the rotated tensors that lie in this memory."""
        return [place for place, tensor in self._sources.items() if address_of(tensor) in addresses]

    def undeclared_writes(self) -> list[int]:
        """Return the places of the rotated tensors that calls have changed, and should not have."""
        return [
            place
            for place, source in self._sources.items()
            if place not in self._overwritten_places
            and not torch.equal(bits_of(self.arguments[place]), bits_of(source))
        ]

    def _reset(self) -> None:
        self._fill(self._overwritten_places)
        self._shared.restore()
        if self.declared.reset:
            self.declared.reset()

    def _fill(self, places: Iterable[int]) -> None:
        for place in places:
            source = self._sources[place].data
            for arguments in self.copies:
                arguments[place].data.copy_(source)
