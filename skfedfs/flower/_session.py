"""What a site keeps between the Flower messages of one run, so that it answers each once."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from flwr.app import ConfigRecord, Context, Error, Message, RecordDict

from skfedfs.federation import MalformedPacketError, Packet
from skfedfs.flower._runtime import PING
from skfedfs.flower._wire import cut, decode, encode, join, pack, unpack
from skfedfs.sites import Memory, RefusedError, Site

_RECORD = "skfedfs"
#: Flower's code for an error that the ClientApp has raised.
_RAISED = 2


@dataclass
class Session:
    """A site's memory of a run, with its last request and answer.

    A request comes again if the coordinator has not got the answer. It then gets the same bytes,
    and nothing is computed, charged or recorded.
    """

    memory: Memory = field(default_factory=Memory)
    #: The number and digest of the request.
    asked: str = ""
    #: The encoded answer, or the reason for a refusal.
    answered: bytes | str = b""

    def reply(self, site: Site, message: Message) -> Message:
        """Answer one message."""
        if message.metadata.message_type == PING:
            return pong(message)
        try:
            digest = hashlib.sha256(join(message.content)).hexdigest()
        except MalformedPacketError as error:
            return refusal(message, str(error))
        if (asked := f"{message.metadata.group_id} {digest}") != self.asked:
            self.asked, self.answered = asked, self._answer(site, message.content)
        if isinstance(self.answered, str):
            return refusal(message, self.answered)
        return Message(cut(self.answered), reply_to=message)

    def end(self, site: Site) -> None:
        """Let the site know that the run is over, if the coordinator's word has not reached it."""
        if "request" in self.memory.notes:
            with suppress(RefusedError):  # the site has logged why
                site.handle(Packet({"step": "end"}), self.memory)
        site.hang_up()

    def keep(self, context: Context) -> None:
        """Save this where a SuperNode hands it to the process for the next message."""
        state = self.memory.state
        names = {part: list(arrays) for part, arrays in state.items()}
        arrays = [np.asarray(array) for part in state.values() for array in part.values()]
        index, data = pack({str(number): array for number, array in enumerate(arrays)})
        saved = ConfigRecord(
            {
                "run": str(context.run_id),
                "notes": json.dumps([self.memory.notes, names, index]),
                "arrays": data,
                "asked": self.asked,
                "answered": self.answered,
            }
        )
        context.state = RecordDict({_RECORD: saved})

    @classmethod
    def recall(cls, context: Context) -> Self:
        """Undo `keep`, unless that was in another run: Flower hands state on in a series."""
        match context.state.get(_RECORD):
            case {
                "run": run,
                "notes": str(text),
                "arrays": bytes(data),
                "asked": str(asked),
                "answered": bytes() | str() as answered,
            } if run == str(context.run_id):
                notes, names, index = json.loads(text)
                arrays = iter(unpack(index, data).values())
                state = {part: {name: next(arrays) for name in names[part]} for part in names}
                return cls(Memory(notes, state), asked, answered)
        return cls()

    def _answer(self, site: Site, content: RecordDict) -> bytes | str:
        """Once the run is over, the memory keeps nothing but that."""
        try:
            return join(encode(site.handle(decode(content), self.memory)))
        except (RefusedError, MalformedPacketError) as error:
            return str(error)
        finally:
            if self.memory.notes.get("over"):
                self.memory = Memory({"over": True})


def refusal(message: Message, reason: str) -> Message:
    """Build the reply that carries an error."""
    return Message(Error(_RAISED, reason), reply_to=message)


def pong(message: Message) -> Message:
    """Build the reply to a ping."""
    return Message(RecordDict(), reply_to=message)
