"""What a real site does when a message of a secure sum comes twice."""

import pytest
from site_helpers import ESTIMATORS, using

from skfedfs.federation import SecureSum
from skfedfs.flower._wire import decode, encode, join

FORWARD = using(ESTIMATORS["forward"], encryption=SecureSum())


@pytest.mark.parametrize("altered", [False, True])
def test_a_site_repeats_its_bytes_and_never_masks_twice_under_one_counter(network, altered):
    net, again = network(), []
    push = net.push_messages

    def twice(messages):
        [message] = messages
        numbers, packet = push([message]), decode(message.content)
        if "parts" in packet.header and not again:
            first = net.received[-1][1]
            packet.header["parts"]["0"]["round"] += altered
            message.content = encode(packet)
            again.extend([first, *net.pull_messages(push([message]))])
        return numbers

    net.push_messages = twice
    net.fit(FORWARD)
    first, second = again
    assert list(decode(first.content).arrays) == ["p0/masked"]
    if altered:
        assert "counter 1 does not follow" in second.error.reason
    else:
        assert join(second.content) == join(first.content)
