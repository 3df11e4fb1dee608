import socket

import pytest

from restow.sandbox.processes import reserve_port


def test_no_port_is_reserved_twice():
    assert len({reserve_port() for _ in range(400)}) == 400


def test_a_reserved_port_is_held_before_and_between_its_servers():
    address = ("127.0.0.1", reserve_port())

    for _ in range(2):
        with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
            stranger.bind(address)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)
        with socket.create_server(address):
            socket.create_connection(address).close()
