"""No probe here can send anything, even with no guard: sockets are closed, and names are never resolved."""

import os
import socket
import subprocess
import sys

import pytest

ELSEWHERE = "192.0.2.1"  # reserved for documentation
UNRESOLVABLE = "nowhere\0.invalid"  # Python rejects the NUL before it asks any resolver
REFUSED = "Tests may reach only loopback"


@pytest.mark.parametrize("host", [ELSEWHERE, UNRESOLVABLE])
@pytest.mark.parametrize(
    ("method", "arguments"),
    [("connect", ()), ("connect_ex", ()), ("sendto", (b"",)), ("sendmsg", ([b""], [], 0))],
)
def test_sending_elsewhere_is_refused(host, method, arguments):
    closed = socket.socket()
    closed.close()

    with pytest.raises(OSError, match=REFUSED):
        getattr(closed, method)(*arguments, (host, 443))


@pytest.mark.parametrize(
    "look_up",
    [
        lambda: socket.getaddrinfo("nowhere.invalid", 443, flags=socket.AI_NUMERICHOST),
        lambda: socket.getaddrinfo(host=b"nowhere.invalid", port=443, flags=socket.AI_NUMERICHOST),
        lambda: socket.getnameinfo((ELSEWHERE, 443), socket.NI_NUMERICHOST),
        lambda: socket.gethostbyname(UNRESOLVABLE),
        lambda: socket.gethostbyname_ex(UNRESOLVABLE),
        lambda: socket.gethostbyaddr(UNRESOLVABLE),
    ],
)
def test_look_ups_are_refused(look_up):
    with pytest.raises(OSError, match=REFUSED):
        look_up()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_allowed(host):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as client:
        client.connect((host, server.getsockname()[1]))

        assert client.getpeername() == server.getsockname()


def test_subprocesses_are_guarded():
    probe = "import socket; socket.getaddrinfo('nowhere.invalid', 443, flags=socket.AI_NUMERICHOST)"

    assert REFUSED in subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stderr


def test_the_developers_credentials_are_dropped(pytestconfig):
    ambient = {"GOOGLE_APPLICATION_CREDENTIALS": "key.json", "AIRFLOW_CONN_MINE": "mine://"}
    probe = "import os, tests.conftest; print(*os.environ)"
    root = pytestconfig.rootpath

    names = subprocess.check_output([sys.executable, "-c", probe], env=os.environ | ambient, cwd=root, text=True)

    assert "NO_GCE_CHECK" in names.split()
    assert not ambient.keys() & names.split()
