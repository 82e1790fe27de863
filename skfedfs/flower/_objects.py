"""Messages as Flower moves them: an envelope, and then a request for each object of the content."""

from collections.abc import Callable
from copy import copy
from typing import Any

from flwr.app import Message, RecordDict
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents


def split(message: Message) -> tuple[Message, ObjectTree, dict[str, Any]]:
    """Give a message its id. Return its envelope, and the tree and objects that follow.

    An envelope can hold content too. So a message of one piece goes in one request, not in four.
    """
    with no_object_id_recompute():
        message.metadata.__dict__["_message_id"] = root = message.object_id
        if message.has_error() or len(message.content) <= 1:
            return message, ObjectTree(object_id=root), {}
        tree, objects = get_object_tree(message), get_all_nested_objects(message)
    return _holding(message, RecordDict()), tree, objects


def assemble(
    envelope: Message, tree: ObjectTree, fetch: Callable[[str], bytes | None]
) -> Message | None:
    """Undo `split`. Return None if an object is not there."""
    if not tree.children:
        return envelope
    contents = {}
    for part in iterate_object_tree(tree):
        if not (content := fetch(part.object_id)):
            return None
        contents[part.object_id] = content
    whole: Any = inflate_object_from_contents(tree.object_id, contents)
    return _holding(envelope, whole.content)


def _holding(message: Message, content: RecordDict) -> Message:
    other = copy(message)
    other.content = content
    return other
