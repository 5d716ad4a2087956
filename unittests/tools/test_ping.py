from hypothesis import given
from hypothesis import strategies as st

from cvs.tools import ping

LOSSY = """PING 198.19.0.8 (198.19.0.8) from 198.19.0.7 rail0: 8972(9000) bytes of data.

--- 198.19.0.8 ping statistics ---
100 packets transmitted, 84 received, 16% packet loss, time 580ms
rtt min/avg/max/mdev = 0.021/0.050/0.107/0.017 ms
"""


def test_loss_and_jitter():
    assert ping.parse(LOSSY) == ping.Summary(16, 17)
    assert ping.parse("20 packets transmitted, 0 received, +20 errors") == ping.Summary(100, None)


def test_the_packet_fills_the_mtu():
    assert "-s 8972 " in ping.command("rail0", "192.0.2.1", 9000)
    assert "-s 8952 " in ping.command("rail0", "2001:db8::1", 9000)


@given(st.integers(0, len(LOSSY) - 2))
def test_cut_off_output_is_no_result(cut):
    assert ping.parse(LOSSY[:cut]) is None
